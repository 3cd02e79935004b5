//! Enums whose variants have names.

/// Declares an enum in which each variant is followed by `as "its name"`.
macro_rules! named {
    ($(#[$outer:meta])* $visibility:vis enum $type:ident {
        $($(#[$inner:meta])* $variant:ident as $name:literal,)+
    }) => {
        $(#[$outer])*
        $visibility enum $type {
            $($(#[$inner])* $variant),+
        }

        impl $type {
            pub(crate) const ALL: [Self; [$($name),+].len()] = [$(Self::$variant),+];

            pub(crate) fn name(self) -> &'static str {
                [$($name),+][self as usize]
            }

            pub(crate) fn named(name: &str) -> Option<Self> {
                Self::ALL.into_iter().find(|variant| variant.name() == name)
            }
        }
    };
}
pub(crate) use named;
