//! Embedding Lua and Ruby without the comments and indentation that only their readers need.
//!
//! Every line keeps its number, for the sake of error messages. The work is done line by line, so no
//! string in these files may span lines, and no comment may stand inside a chain of Ruby calls.

/// Ruby obeys this comment.
const MAGIC_COMMENT: &[u8] = b"# frozen_string_literal:";

/// `stripped!(code, comment)` is `code` without indentation, and with the lines that start with
/// `comment` left empty. The compiler does the work.
macro_rules! stripped {
    ($code:expr, $comment:literal) => {{
        const CODE: &str = $code;
        const STRIPPED: ([u8; CODE.len()], usize) = $crate::util::embed::strip(CODE, $comment);
        // An array of its own, or the binary would hold the unused rest too.
        const BYTES: [u8; STRIPPED.1] = *STRIPPED.0.first_chunk().unwrap();
        const TEXT: &str = match str::from_utf8(&BYTES) {
            Ok(text) => text,
            Err(_) => panic!("only whole characters are left out"),
        };
        TEXT
    }};
}
pub(crate) use stripped;

/// The bytes that are kept, and their count. `N` is the code's length.
pub(crate) const fn strip<const N: usize>(code: &str, comment: &str) -> ([u8; N], usize) {
    let mut kept = [0; N];
    let mut count = 0;
    let mut rest = code.as_bytes();
    let mut is_at_line_start = true;
    let mut is_in_comment = false;
    while let [byte, after @ ..] = rest {
        if is_at_line_start && *byte != b' ' {
            is_at_line_start = false;
            is_in_comment =
                starts_with(rest, comment.as_bytes()) && !starts_with(rest, MAGIC_COMMENT);
        }
        if *byte == b'\n' || !(is_at_line_start || is_in_comment) {
            kept[count] = *byte;
            count += 1;
        }
        if *byte == b'\n' {
            is_at_line_start = true;
        }
        rest = after;
    }
    (kept, count)
}

/// A slice's own `starts_with` cannot run at compile time.
const fn starts_with(text: &[u8], start: &[u8]) -> bool {
    match (text, start) {
        (_, []) => true,
        ([a, text @ ..], [b, start @ ..]) => *a == *b && starts_with(text, start),
        ([], _) => false,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn comments_and_indentation_go_and_lines_keep_their_numbers() {
        const LUA: &str =
            "--- Doubles…\nif n then\n  -- Why.\n\n  n = n - -n -- kept\nend\n-- Last";
        assert_eq!(
            stripped!(LUA, "--"),
            "\nif n then\n\n\nn = n - -n -- kept\nend\n"
        );
    }

    #[test]
    fn rubys_magic_comment_stays() {
        const RUBY: &str = "# frozen_string_literal: true\n# Greets.\n  puts \"#{name} é\"\n";
        assert_eq!(
            stripped!(RUBY, "#"),
            "# frozen_string_literal: true\n\nputs \"#{name} é\"\n"
        );
    }
}
