//! `include_dir!` does not tell Cargo which files it embeds.

fn main() {
    for folder in ["assets/data", "assets/locales", "bkn", "skills"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
