//! Drives mdBook, and serves what it builds.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use anyhow::Result;
use mdbook_driver::MDBook;
use mdbook_preprocessor::book::Book;
use mdbook_preprocessor::{Preprocessor, PreprocessorContext};
use tiny_http::{Header, Response, Server};
use walkdir::WalkDir;

use crate::expand::expand;
use crate::page::{Page, SOURCE};
use crate::{report, root};

struct Directives;

impl Preprocessor for Directives {
    /// As in book.toml, so that this takes the place of the command there.
    fn name(&self) -> &str {
        "workbook"
    }

    fn run(&self, _: &PreprocessorContext, mut book: Book) -> Result<Book> {
        let mut problems = Vec::new();
        book.for_each_chapter_mut(|chapter| {
            let page = Page {
                path: Path::new(SOURCE).join(chapter.path.clone().unwrap_or_default()),
                text: chapter.content.clone(),
            };
            match expand(&page) {
                Ok(text) => chapter.content = text,
                Err(error) => problems.push(error.to_string()),
            }
        });
        report(problems).map(|()| book)
    }
}

/// Builds the book into `site`.
pub fn build(site: &Path) -> Result<()> {
    let mut book = MDBook::load(root().join("book"))?;
    book.config.build.build_dir = site.to_owned();
    book.with_preprocessor(Directives).build()
}

/// Acts as a preprocessor for the `mdbook` program: a book comes in as JSON, and goes out filled in.
pub fn preprocess() -> Result<()> {
    let (context, book) = mdbook_preprocessor::parse_input(io::stdin().lock())?;
    let book = Directives.run(&context, book)?;
    Ok(serde_json::to_writer(io::stdout().lock(), &book)?)
}

/// Answers requests for the files of `site`, for ever.
pub fn serve(site: &Path, server: &Server) -> Result<()> {
    // Read ahead, so that no request ever names a path on disk.
    let mut files = HashMap::new();
    for entry in WalkDir::new(site) {
        let path = entry?.into_path();
        if path.is_file() {
            let url = format!("/{}", path.strip_prefix(site)?.display());
            files.insert(url, fs::read(&path)?);
        }
    }
    for request in server.incoming_requests() {
        let mut url = request.url().split('?').next().unwrap_or("/").to_owned();
        if url.ends_with('/') {
            url += "index.html";
        }
        let (status, url) = match files.contains_key(&url) {
            true => (200, url.as_str()),
            false => (404, "/404.html"),
        };
        let kind = mime_guess::from_path(url).first_or_text_plain();
        let header = Header::from_bytes("Content-Type", kind.as_ref()).expect("a type is ASCII");
        let response = Response::from_data(files[url].clone()).with_header(header);
        // A browser that has left is no reason to stop.
        let _ = request.respond(response.with_status_code(status));
    }
    Ok(())
}
