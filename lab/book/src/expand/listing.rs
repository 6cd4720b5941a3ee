//! Listings, cut from the files that are compiled.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use similar::TextDiff;

use super::captioned;
use crate::read;

/// The items of a file that a comma-separated list names.
pub fn items(path: &str, names: &str) -> Result<String> {
    Ok(captioned(path, "rust", &cut(path, names)?))
}

/// A whole file.
pub fn file(path: &str) -> Result<String> {
    let language = match Path::new(path).extension() {
        Some(ending) if ending == "rs" => "rust",
        Some(ending) if ending == "toml" => "toml",
        _ => "text",
    };
    Ok(captioned(path, language, &read(path)?))
}

/// What changed from one file to another: in the named items, or else in all of it.
pub fn diff(old_path: &str, new_path: &str, names: &str) -> Result<String> {
    let (old, new) = match names {
        "" => (read(old_path)?, read(new_path)?),
        _ => (cut(old_path, names)?, cut(new_path, names)?),
    };
    ensure!(old != new, "{old_path} and {new_path} do not differ there");
    let diff = TextDiff::from_lines(&old, &new);
    let hunks: Vec<String> = (diff.unified_diff().iter_hunks())
        // A hunk's first line holds line numbers, which mean nothing in an excerpt.
        .map(|hunk| hunk.to_string().split_inclusive('\n').skip(1).collect())
        .collect();
    let caption = format!("{old_path} → {new_path}");
    Ok(captioned(&caption, "diff", &hunks.join(" ⋮\n")))
}

fn cut(path: &str, names: &str) -> Result<String> {
    let source = read(path)?;
    let mut pieces = Vec::new();
    for name in names.split(',') {
        let item = items::find(&source, name.trim()).context(path.to_owned())?;
        pieces.push(textwrap::dedent(&source[item.whole]) + "\n");
    }
    Ok(pieces.join("\n"))
}
