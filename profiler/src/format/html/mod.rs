//! The interactive report: one page that holds its style, its script and its data.

mod data;
mod stacks;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use ring::digest::{SHA256, digest};

use crate::profile::view::View;

macro_rules! assets {
    ($($name:literal),+) => { concat!($(include_str!(concat!("../../ui/report/", $name))),+) };
}

const BODY: &str = assets!("body.html");
const STYLE: &str = assets!("theme.css", "layout.css");
/// The files share one scope, and the last one starts the page.
const SCRIPT: &str = assets!(
    "dom.js",
    "numbers.js",
    "profile.js",
    "tree.js",
    "totals.js",
    "search.js",
    "colours.js",
    "boxes.js",
    "graph.js",
    "captions.js",
    "strip.js",
    "table.js",
    "functions.js",
    "facts.js",
    "controls.js",
    "report.js"
);

/// No name appears in the page's markup: all are inside the packed data.
pub(super) fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let [style_hash, script_hash] =
        [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes())));
    write!(
        out,
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; \
         style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; \
         base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>sampler</title>\n<link rel=\"icon\" href=\"data:,\">\n<style>{STYLE}</style>\n\
         <body aria-busy=\"true\">\n{BODY}<script type=\"module\">{SCRIPT}</script>\n\
         <script id=\"data\" type=\"application/octet-stream\">"
    )?;
    let mut packed = GzEncoder::new(EncoderWriter::new(out, &BASE64_STANDARD), Compression::new(4));
    packed.write_all(&serde_json::to_vec(&data::Data::new(view))?)?;
    writeln!(packed.finish()?.finish()?, "</script>")
}
