//! Depending on stdq as the manual says to.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::{Finished, Folder};

#[test]
fn in_a_workspace_it_has_only_the_features_that_were_asked_for() {
    let manual = include_str!("../../docs/rust.md");
    let blocks = manual.split("```toml\n").skip(1);
    let mut blocks = blocks.filter_map(|rest| rest.split("```").next());
    let workspace = blocks.find(|block| block.contains("[workspace]")).unwrap();

    let folder = Folder::new();
    fs::create_dir_all(folder.file("app/src")).unwrap();
    fs::create_dir(folder.file("vendor")).unwrap();
    symlink(env!("CARGO_MANIFEST_DIR"), folder.file("vendor/stdq")).unwrap();
    folder.write("Cargo.toml", workspace);
    folder.write("app/src/main.rs", "fn main() {}");
    folder.write(
        "app/Cargo.toml",
        "[package]\nname = 'app'\n[dependencies]\nstdq.workspace = true",
    );

    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(folder.path());
    cargo.args([
        "tree",
        "--offline",
        "--workspace",
        "--prefix=none",
        "--format={lib}[{f}]",
    ]);
    assert_eq!(Finished::run(&mut cargo).success(), "[]\nstdq[cron]\n");
}
