//! Stops the build on other systems, before a hundred errors about missing system calls do.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        println!(
            "cargo::error=This workbook needs Linux: use WSL 2 on Windows, or open this folder \
             in its dev container (.devcontainer/) on any system."
        );
    }
}
