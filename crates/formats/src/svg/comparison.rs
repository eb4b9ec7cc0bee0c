//! The differential flame graph: both sides in one picture, coloured only where a change is beyond noise.

use std::io::{self, Write};

use sampler_profile::compare::{Comparison, Node, Verdict};

use super::drawing::{self, Cut, Look, Page};
use super::layout::{Block, Layout, Path, lay_out};
use super::palette::{Colour, Fill};
use crate::diff::words;
use crate::display_names::clipped;

/// The layout takes whole numbers, so the graph's width is cut into this many parts.
const PARTS: f64 = 1e12;
const MOST_FINDINGS: usize = 5;

// Orange and blue stay apart in every common kind of colour blindness.
const ORANGE: Colour = Colour([0xf5, 0x8f, 0x3b]);
const BLUE: Colour = Colour([0x5f, 0xa5, 0xf2]);
const GREY: Colour = Colour([0xdf, 0xdf, 0xdf]);
const WHITE: Colour = Colour([0xff; 3]);

pub(crate) fn write_comparison(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    let tree = &comparison.tree;
    // The larger side, so that neither removed nor added code can vanish.
    let room = |node: &Node| node.own[0].max(node.own[1]);
    let whole: f64 = tree.iter().map(room).sum();
    let ends = (0..tree.len()).filter(|&node| room(&tree[node]) > 0.0);
    // Nodes serve as the layout's names, which keeps two functions of one name apart.
    let lineages: Vec<_> =
        ends.map(|node| (comparison.lineage(node), (room(&tree[node]) / whole * PARTS) as u64)).collect();
    let mut paths: Vec<_> =
        lineages.iter().map(|(display_names, width)| Path { display_names, width: *width }).collect();
    let layout = lay_out(&mut paths, &ranks(comparison));

    let names: Vec<_> = comparison.functions.iter().map(|function| clipped(&function.display_name)).collect();
    let look = |block: &Block| {
        let node = &tree[block.display_name.unwrap_or(0) as usize];
        let [base, new] = node.total;
        let function = block.display_name.map(|_| &comparison.functions[node.function]);
        Look {
            name: block.display_name.map_or("all", |_| &names[node.function]),
            origin: function.map_or([""; 2], |function| [&function.module, &function.file]),
            sign: sign(node.verdict),
            fill: fill(node.verdict, (new - base).abs() / base.max(new)),
            details: details(comparison, node),
        }
    };
    drawing::draw(&page(comparison, cut(comparison, &layout)), &layout, look, out)
}

/// By node, its function's index in the order of their names.
fn ranks(Comparison { functions, tree, .. }: &Comparison) -> Vec<u32> {
    let mut order: Vec<_> = (0..functions.len()).collect();
    order.sort_by_key(|&function| &functions[function].display_name);
    let mut ranks = vec![0; functions.len()];
    order.into_iter().zip(0..).for_each(|(function, rank)| ranks[function] = rank);
    tree.iter().map(|node| ranks.get(node.function).copied().unwrap_or(0)).collect()
}

/// The changes are the point, so a grey tower is cut sooner than in one profile, and a coloured one is not.
fn cut(Comparison { tree, origins, .. }: &Comparison, layout: &Layout) -> Cut {
    let is_coloured =
        |block: &&Block| block.display_name.is_some_and(|node| tree[node as usize].verdict != Verdict::Unclear);
    let notable = layout.blocks.iter().filter(|block| block.width as f64 >= 0.005 * PARTS).filter(is_coloured);
    let fewest_rows = notable.map(|block| block.depth + 1).fold(Cut::default().fewest_rows, usize::max);
    let key_row = origins.first().map(|origin| origin.path.len());
    Cut { fewest_rows: fewest_rows.max(key_row.map_or(0, |row| row + 1)), thin_share: 0.1, key_row }
}

fn page(comparison: &Comparison, cut: Cut) -> Page {
    let findings = comparison.origins.iter().take(MOST_FINDINGS).map(|origin| words::finding(comparison, origin));
    let left_out = comparison.origins.len().saturating_sub(MOST_FINDINGS);
    let more = (left_out > 0).then(|| format!("and {left_out} more, in the HTML report and the table"));
    let mut headlines = words::headlines(comparison);
    let remarks = headlines.split_off(1).into_iter().chain(words::gate(comparison)).chain(words::causes(comparison));
    let findings = remarks.chain(findings).chain(more).map(|finding| ("", finding));
    let method = std::iter::once(words::basis(comparison)).chain(words::sensitivity(comparison));
    let warnings = comparison.warnings.iter().map(|warning| ("warning", format!("Warning: {warning}")));
    let verdicts = [Verdict::Slower, Verdict::New, Verdict::Faster, Verdict::Gone, Verdict::Unclear];
    let entry = |verdict| (fill(verdict, 1.0), format!("{}{}", sign(verdict), meaning(comparison, verdict)));
    Page {
        title: comparison.names.each_ref().map(|name| tail(name)).join(" → "),
        facts: headlines.concat(),
        remark: None,
        is_remark_a_warning: false,
        notes: findings.chain(method.map(|sentence| ("quiet", sentence))).chain(warnings).collect(),
        legend: verdicts.map(entry).into(),
        cut,
    }
}

/// Two paths mostly differ at their ends.
fn tail(name: &str) -> String {
    const MOST_CHARACTERS: usize = 31;
    let start = name.char_indices().nth_back(MOST_CHARACTERS - 1).map_or(0, |(start, _)| start);
    if start == 0 { name.to_owned() } else { format!("…{}", &name[start..]) }
}

fn details(comparison: &Comparison, node: &Node) -> String {
    let [base, new] = node.total.map(|cost| words::amount(comparison, cost));
    let change = words::signed(comparison, node.total[1] - node.total[0]);
    let mut details = format!("base {base}, new {new}, change {change}: {}", meaning(comparison, node.verdict));
    if node.own != [0.0; 2] && node.own != node.total {
        let [base, new] = node.own.map(|cost| words::amount(comparison, cost));
        details += &format!("; self {base} → {new}");
    }
    details
}

fn meaning(comparison: &Comparison, verdict: Verdict) -> &'static str {
    if verdict == Verdict::Unclear { "no clear change" } else { verdict.word(&comparison.unit) }
}

fn sign(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Slower => "▲ ",
        Verdict::Faster => "▼ ",
        Verdict::New => "+ ",
        Verdict::Gone => "− ",
        Verdict::Unclear => "",
    }
}

/// `changed` is the part of the frame's cost that came or went. From a half on, the colour is full.
fn fill(verdict: Verdict, changed: f64) -> Fill {
    let paleness = 0.6 * (1.0 - 2.0 * changed).max(0.0);
    match verdict {
        Verdict::Slower => ORANGE.towards(WHITE, paleness).into(),
        Verdict::Faster => BLUE.towards(WHITE, paleness).into(),
        Verdict::New => Fill::Hatched(ORANGE.towards(WHITE, 0.15), 45),
        Verdict::Gone => Fill::Hatched(BLUE.towards(WHITE, 0.15), -45),
        Verdict::Unclear => GREY.into(),
    }
}
