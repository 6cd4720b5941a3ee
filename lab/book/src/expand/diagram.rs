//! Diagrams: typed as text, shown as SVG in the theme's colours.

use aasvg::RenderOptions;
use anyhow::{Result, ensure};
use mdbook_core::utils::escape_html;

/// Any wider, and a phone shrinks the labels past reading.
const MAX_COLUMNS: usize = 52;

/// Draws the boxes, lines and arrows in `drawing`.
pub fn draw(drawing: &str, caption: &str) -> Result<String> {
    ensure!(!caption.is_empty(), "put a caption after ```diagram");
    let widths = drawing.lines().map(|line| line.trim_end().chars().count());
    let columns = widths.max().unwrap_or(0);
    ensure!(
        columns <= MAX_COLUMNS,
        "the diagram is {columns} columns wide, and a phone fits {MAX_COLUMNS}"
    );
    let svg = aasvg::render_with_options(drawing, &RenderOptions::new().with_stretch(true));
    // One line, because an empty one would end the HTML and resume Markdown.
    Ok(format!(
        "\n<figure class=\"diagram\" style=\"--columns: {columns}\">{}\
         <figcaption>{}</figcaption></figure>\n",
        svg.replace('\n', ""),
        escape_html(caption)
    ))
}
