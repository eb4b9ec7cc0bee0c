//! The interactive report: one page that holds its style, its script and its data.

mod comparison;
mod data;
mod labels;
mod lines;
mod paths;
mod stacks;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use ring::digest::{SHA256, digest};
use sampler_profile::compare::Comparison;
use sampler_profile::view::View;
use serde::Serialize;

use crate::Format;

impl Format {
    pub const HTML: Self = Self {
        options: &["show", "lines", "addresses", "threads", "by", "sort", "top", "callers", "own", "no-source", "tag"],
        needs_timeline: true,
        shows_stacks: true,
        ..Self::new("html", "An interactive report, in one file", &[".html"], write)
    };
}

macro_rules! assets {
    ($($name:literal),+) => { concat!($(include_str!(concat!("assets/", $name))),+) };
}

/// The files share one scope, and the last one starts the page.
macro_rules! script {
    ($($name:literal),+) => {
        concat!(
            include_str!("../search.js"),
            assets!("dom.js", "page.js", "numbers.js", "tree.js", "search.js", "colours.js", "address.js"),
            assets!("boxes.js", "graph.js", "captions.js", "table.js", "keys.js"),
            assets!($($name),+)
        )
    };
}

struct Page {
    body: &'static str,
    style: &'static str,
    script: &'static str,
}

const REPORT: Page = Page {
    body: assets!("header.html", "body.html"),
    style: assets!("theme.css", "layout.css"),
    script: script!(
        "profile.js",
        "totals.js",
        "strip.js",
        "functions.js",
        "lines.js",
        "facts.js",
        "summary.js",
        "labels.js",
        "controls.js",
        "report.js"
    ),
};

const COMPARISON: Page = Page {
    body: assets!("header.html", "diff/body.html"),
    style: assets!("theme.css", "layout.css", "diff/diff.css"),
    script: script!("diff/comparison.js", "diff/verdicts.js", "diff/findings.js", "diff/columns.js", "diff/report.js"),
};

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    write_page(&REPORT, &data::Data::new(view), out)
}

pub(super) fn write_comparison(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    write_page(&COMPARISON, &comparison::Data::new(comparison), out)
}

/// No name appears in the page's markup: all are inside the packed data.
fn write_page(&Page { body, style, script }: &Page, data: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let body = body.replace("<!-- search.html -->", assets!("search.html"));
    let body = body.replace("<!-- stage.html -->", assets!("stage.html"));
    let [style_hash, script_hash] =
        [style, script].map(|text| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes())));
    write!(
        out,
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; \
         style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; \
         base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>sampler</title>\n<link rel=\"icon\" href=\"data:,\">\n<style>{style}</style>\n\
         <body aria-busy=\"true\">\n{body}<script type=\"module\">{script}</script>\n\
         <script id=\"data\" type=\"application/octet-stream\">"
    )?;
    let mut packed = GzEncoder::new(EncoderWriter::new(out, &BASE64_STANDARD), Compression::new(4));
    packed.write_all(&serde_json::to_vec(data)?)?;
    writeln!(packed.finish()?.finish()?, "</script>")
}
