//! What each fuzz target checks. The library includes this folder, so targets reach its private
//! parts, and `cargo test --lib fuzz` runs each on seeded mutations of its seeds.

#[cfg(all(feature = "process", feature = "cli-work"))]
mod answer;
#[cfg(feature = "failover")]
mod cluster;
#[cfg(feature = "cli")]
mod config;
#[cfg(feature = "cron")]
mod cron;
mod decode;
#[cfg(feature = "web")]
mod http;
#[cfg(feature = "web")]
mod inflate;
mod json;
mod payload;
mod resp;
mod time;
mod url;

/// One parser under test.
#[derive(Debug)]
pub struct Target {
    /// What `fuzz/run` calls it.
    pub name: &'static str,
    /// Inputs to start from. Those that once found a fault stay here.
    pub seeds: &'static [&'static [u8]],
    /// Panics if an invariant is broken. It returns `None` if the parser refused the input.
    pub check: fn(&[u8]) -> Option<()>,
}

/// Every target.
pub const TARGETS: &[Target] = &[
    json::TARGET,
    decode::TARGET,
    resp::TARGET,
    #[cfg(feature = "failover")]
    cluster::TARGET,
    payload::TARGET,
    url::TARGET,
    time::TARGET,
    #[cfg(all(feature = "process", feature = "cli-work"))]
    answer::TARGET,
    #[cfg(feature = "cli")]
    config::TARGET,
    #[cfg(feature = "cron")]
    cron::SCHEDULE,
    #[cfg(feature = "cron")]
    cron::ZONE,
    #[cfg(feature = "web")]
    http::TARGET,
    #[cfg(feature = "web")]
    inflate::TARGET,
];

#[cfg(test)]
mod tests {
    use super::*;

    const ROUNDS: usize = 4000;

    struct Dice(u64);

    impl Dice {
        fn below(&mut self, end: usize) -> usize {
            self.0 = self
                .0
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            (self.0 >> 33) as usize % end
        }

        fn span(&mut self, bytes: &[u8]) -> std::ops::Range<usize> {
            let start = self.below(bytes.len() + 1);
            start..bytes.len().min(start + self.below(3) * self.below(6))
        }

        /// A seed, with a few pieces replaced by pieces of other seeds or by any byte.
        fn mutant(&mut self, seeds: &[&[u8]]) -> Vec<u8> {
            let mut input = seeds[self.below(seeds.len())].to_vec();
            for _ in 0..=self.below(3) {
                let (donor, byte) = (seeds[self.below(seeds.len())], [self.below(256) as u8]);
                let piece = if self.below(4) == 0 {
                    &byte
                } else {
                    &donor[self.span(donor)]
                };
                input.splice(self.span(&input), piece.iter().copied());
            }
            input
        }
    }

    #[test]
    fn every_target_holds_on_its_seeds_and_their_mutations() {
        for Target { name, seeds, check } in TARGETS {
            let mut dice = Dice(1);
            let mutants = (0..ROUNDS).map(|_| dice.mutant(seeds));
            let accepted = seeds
                .iter()
                .map(|seed| seed.to_vec())
                .chain(mutants)
                .filter_map(|input| {
                    let outcome = std::panic::catch_unwind(|| check(&input));
                    outcome
                        .unwrap_or_else(|_| panic!("{name} fails on b\"{}\"", input.escape_ascii()))
                });
            let accepted = accepted.count();
            assert!(
                (ROUNDS / 50..ROUNDS).contains(&accepted),
                "{name} accepted {accepted} of {ROUNDS}"
            );
        }
    }
}
