//! Reports of small files, whose every figure and place is known.

use sampler_tests::{Scratch, Test, read_text, run, sampler, test};
use serde_json::json;

use super::assert_agrees;
use super::page::Page;

const STACKS: &str = "\
app;main (app.py);parse (app.py);inflate 400
app;main (app.py);parse (app.py);parse (app.py);inflate 100
app;main (app.py);parse (app.py) 100
app;main (app.py);save (app.py);write;vfs_write_[k] 250
app;main (app.py);save (app.py);inflate 50
app;[truncated];spin 100
";

pub fn tests() -> Vec<Test> {
    vec![
        test!(the_mouse_zooms_turns_and_sorts),
        test!(the_keyboard_moves_zooms_and_searches),
        test!(patterns_mean_what_they_do_in_javascript),
        test!(find_takes_one_of_two_namesakes),
        test!(colours_follow_kind_theme_and_screen),
        test!(view_options_apply),
        test!(names_stay_text),
        test!(caller_edges_give_an_exact_table_and_an_estimated_graph),
        test!(empty_deep_and_wide_profiles_open),
    ]
}

fn convert(scratch: &Scratch, stacks: &str, options: &[&str]) {
    scratch.write("input", stacks);
    run(sampler(scratch).args(["report", "input", "-o", "out.html", "-o", "out.totals.json"]).args(options))
        .expect_status(0);
}

fn the_mouse_zooms_turns_and_sorts(scratch: &Scratch) {
    convert(scratch, STACKS, &[]);
    let mut page = Page::open(scratch, "out.html");
    assert_agrees(&mut page, scratch);
    assert!(
        page.text("#activity-note").contains("no timeline") && page.texts("#strip, #where, #by, #event").is_empty()
    );

    assert_eq!(page.frame_at(0.58, 3), "parse (app.py) · 60.0% · 600 samples");
    assert_eq!(page.texts("#tooltip dd")[1], "10.0% · 100 samples");
    assert_eq!(page.frame_at(0.62, 3), "save (app.py) · 30.0% · 300 samples");
    page.click_frame(0.62, 3);
    assert_eq!(page.texts("#crumbs button"), ["all", "app", "main", "save"]);
    assert_eq!(page.frame_at(0.82, 4), "write · 25.0% · 250 samples");
    assert_eq!(page.frame_at(0.85, 4), "inflate · 5.0% · 50 samples");
    page.click("#crumbs button", "main");
    assert_eq!(page.total(), 900);
    page.click("#views button", "Icicle");
    assert_eq!(page.frame_at(0.99, 3), "save (app.py) · 30.0% · 300 samples");
    page.click("#views button", "Inverted");
    assert_eq!(page.frame_at(0.1, 1), "inflate · 55.0% · 550 samples");
    assert_eq!(page.frame_at(0.52, 2), "save (app.py) · 5.0% · 50 samples");

    page.click("th button", "Total");
    assert_eq!(page.names()[..3], ["main", "parse", "inflate"]);
    page.click("th button", "Total");
    assert_eq!(page.names()[0], "spin");
    page.click("th button", "Function");
    assert_eq!(page.names()[..2], ["inflate", "main"]);
    page.click("#functions td", "parse");
    assert_eq!(page.texts("#neighbours bdi"), ["main", "parse", "inflate", "parse"]);
    assert_eq!(page.texts("#neighbours .calls td:nth-child(2)"), ["600", "100", "500", "100"]);
    let notes = page.texts("#neighbours .none");
    assert!(
        notes[0].starts_with("These add up to 116.7%, because it is recursive") && notes[1].starts_with("16.7% is in"),
        "{notes:?}"
    );
    page.click("#neighbours td", "inflate");
    page.click("#neighbours button", "Find");
    assert_eq!(page.text("#matched"), "55.0% matched");
    page.assert_quiet();
}

fn the_keyboard_moves_zooms_and_searches(scratch: &Scratch) {
    convert(scratch, STACKS, &[]);
    let mut page = Page::open(scratch, "out.html");
    page.press("ArrowUp ArrowUp ArrowUp ArrowUp ArrowRight");
    assert_eq!(page.text("#status"), "save (app.py) · 30.0% · 300 samples");
    page.press("c Enter");
    assert_eq!((page.total(), page.text("#neighbours h2")), (300, "save".to_owned()));
    page.press("Backspace");
    assert_eq!(page.total(), 900);

    // A stack counts once, whether it matches by recursion or by two names.
    for (pattern, matched, names) in [
        ("parse", "60.0% matched", &["parse"][..]),
        ("^(parse|inflate)$", "65.0% matched", &["inflate", "parse"]),
        ("save (app", "30.0% matched as plain text", &["save"]),
        ("Parse", "No match", &[]),
    ] {
        page.search(pattern);
        assert_eq!(page.text("#matched"), matched);
        assert_eq!(page.names(), names);
    }
    page.press("Escape");
    assert_eq!((page.names().len(), page.total()), (7, 900));
    page.press("Escape");
    assert_eq!(page.total(), 1000);

    page.press("f");
    assert_eq!(page.names(), ["parse", "save", "main"]);
    page.press("?");
    assert!(page.text("#help").contains("Zoom out"));
    page.press("Escape 2");
    assert_eq!((page.text("#help"), page.text("#views [aria-pressed=true]")), (String::new(), "Icicle".to_owned()));
    page.assert_quiet();
}

fn patterns_mean_what_they_do_in_javascript(scratch: &Scratch) {
    convert(scratch, STACKS, &[]);
    let mut page = Page::open(scratch, "out.html");
    // The page's own matcher, beside the browser's, on seeded patterns and names.
    let script = r"{
        const source = document.scripts[0].text, compile = new Function(`${source.slice(0, source.indexOf('// Making elements'))}; return compilePattern`)();
        let seed = 7, compared = 0;
        const pick = (list) => list[(seed = (seed * 48271) % 2147483647) % list.length];
        const join = (list, count) => Array.from({ length: count }, () => pick(list)).join('');
        const parts = String.raw`a b B . [ab] [^a] \w \d \W  ^ $ ( (?: ) ) | * + ? *? {2} {1,} {0,2} { - \.`.split(' ');
        const wrong = [];
        for (let round = 0; round < 20000; round++) {
            const [text, flags] = [join(parts, pick([1, 2, 3, 4, 5, 6, 7])), pick(['', 'i'])];
            let theirs;
            try { theirs = new RegExp(text, flags) } catch { continue }
            const ours = compile(text, flags);
            for (const name of [0, 1, 2, 3, 5, 8].map((length) => join([...'aabB1-.{'], length))) {
                compared++;
                if (ours?.(name) !== theirs.test(name)) wrong.push(`${text} on ${name}`);
            }
        }
        [compared > 20000, wrong.slice(0, 5)] }";
    page.browser.call("Page.setBypassCSP", json!({"enabled": true}));
    page.load(scratch, "out.html");
    assert_eq!(page.browser.evaluate(script), json!([true, []]));
}

fn find_takes_one_of_two_namesakes(scratch: &Scratch) {
    let tower = "deeper;".repeat(80);
    convert(scratch, &format!("app;main (a.py);load (a.py) 5000\napp;main (a.py);{tower}load (b.py) 2\n"), &[]);
    let mut page = Page::open(scratch, "out.html");
    page.search("b.py");
    assert_eq!(page.names(), ["load"]);
    page.click("#functions td", "load");
    page.click("#neighbours button", "Find");
    assert_eq!(page.text("#matched"), "<0.1% matched");
    assert!(page.text("#status").starts_with("load (b.py)") && page.is_in_view("#tooltip"), "{}", page.text("#status"));
}

fn colours_follow_kind_theme_and_screen(scratch: &Scratch) {
    convert(scratch, STACKS, &[]);
    let mut page = Page::open(scratch, "out.html");
    let is_dark = |page: &mut Page| page.colour_at(0.5, 0).iter().all(|&part| part < 100);
    assert_eq!(page.texts("#legend li"), ["Python10.0%", "Native65.0%", "Kernel25.0%", "Truncated10.0%"]);
    for (system, width, scale) in [("light", 1280, 1), ("dark", 400, 2)] {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": system}]});
        page.browser.call("Emulation.setEmulatedMedia", features);
        page.browser.resize(width, scale);
        page.wait_for_paint();
        assert_eq!(is_dark(&mut page), system == "dark");
        let colours = [(0.3, 3), (0.2, 4), (0.7, 5), (0.95, 2)].map(|(across, depth)| page.colour_at(across, depth));
        let [python, native, kernel, truncated] = colours;
        assert!(python[2] > python[1] && python[1] > python[0], "not blue: {colours:?}");
        assert!(native[0] > native[1] && native[1] > native[2] + 30, "not amber: {colours:?}");
        assert!(kernel[1] > kernel[0].max(kernel[2]) + 20, "not green: {colours:?}");
        assert!(truncated[0] > 50 && truncated[0].abs_diff(truncated[2]) < 12, "not grey: {colours:?}");
        assert_eq!(page.browser.evaluate("graph.width / graph.clientWidth"), scale);
        assert_eq!(page.browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    }
    page.click("#theme", "");
    assert!(!is_dark(&mut page));

    let colours = |page: &mut Page| [page.colour_at(0.3, 3), page.colour_at(0.7, 3)];
    let before = colours(&mut page);
    page.search("parse");
    let after = colours(&mut page);
    assert!(after[0] == before[0] && after[1] != before[1], "only what does not match fades: {before:?} {after:?}");
    page.assert_quiet();
}

fn view_options_apply(scratch: &Scratch) {
    convert(scratch, STACKS, &["--focus", "save", "--hide", "^write", "--sort", "total", "--callers", "infl"]);
    let mut page = Page::open(scratch, "out.html");
    assert_agrees(&mut page, scratch);
    assert_eq!(page.frame_at(0.5, 4), "vfs_write_[k] · 83.3% · 250 samples");
    assert_eq!(page.text("#notices"), "Filtered by --focus save, --hide ^write");
    assert_eq!(page.text("#neighbours h2"), "inflate");

    convert(scratch, STACKS, &["--frames", "native", "--top", "2"]);
    page.load(scratch, "out.html");
    assert_eq!(page.names(), ["inflate", "vfs_write"]);
    assert_eq!(page.frame_at(0.1, 2), "inflate · 55.0% · 550 samples");

    convert(scratch, "app;main (a.py:3) 3\napp;main (a.py:9) 1\n", &["--lines"]);
    page.load(scratch, "out.html");
    assert_eq!(page.frame_at(0.9, 2), "main (a.py:9) · 25.0% · 1 sample");
    assert_eq!(page.row("main")["Self"], "4");
}

fn caller_edges_give_an_exact_table_and_an_estimated_graph(scratch: &Scratch) {
    // `odd` and `even` call each other, which no stacks made from these edges could reproduce.
    let calls = "events: Ir\nfn=main\n1 10\ncfn=odd\ncalls=1 1\n1 90\nfn=odd\n1 50\ncfn=even\ncalls=2 1\n1 70\n\
                 fn=even\n1 40\ncfn=odd\ncalls=1 1\n1 30\n";
    convert(scratch, calls, &[]);
    let mut page = Page::open(scratch, "out.html");
    assert_agrees(&mut page, scratch);
    let notice = page.text("#notices");
    assert!(notice.starts_with("The graph is an estimate") && notice.ends_with("are exact."), "{notice}");
    page.click("#functions td", "odd");
    assert_eq!(page.texts("#neighbours bdi"), ["main", "even", "even"]);
    assert_eq!(page.texts("#neighbours .calls td:nth-child(2)"), ["90", "30", "70"]);

    convert(scratch, calls, &["--hide", "even"]);
    page.load(scratch, "out.html");
    assert_agrees(&mut page, scratch);
    assert!(page.text("#notices").contains("so is the table"));
}

fn names_stay_text(scratch: &Scratch) {
    let names = ["</script><b>=1+1", "<img src=x onerror=alert(1)>", "left\x1b[2J\u{202e}right", "__proto__"];
    convert(scratch, &format!("<!--;{} 5\n", names.join(";")), &["--hide", "</p><b>"]);
    let mut page = Page::open(scratch, "out.html");
    for (name, depth) in names.iter().zip(2..) {
        let shown = name.replace(['\x1b', '\u{202e}'], "?");
        assert_eq!(page.frame_at(0.5, depth), format!("{shown} · 100.0% · 5 samples"));
        assert_eq!(page.text("#tooltip h2"), shown);
        assert_eq!(page.row(&shown)["Total"], "5");
    }
    page.click("#functions td", names[0]);
    page.click("#neighbours button", "Find");
    assert_eq!(page.names(), names[..1]);
    page.click_frame(0.5, 2);
    assert_eq!(page.texts("#crumbs button"), ["all", "<!--", names[0]]);
    assert_eq!(
        page.browser.evaluate("document.querySelectorAll('img, b:not(#legend b, #findings b.figure)').length"),
        0
    );
    page.assert_quiet();

    // Should markup ever get in, the policy stops it.
    let html = read_text(scratch.join("out.html")) + "<script>window.hasRun = true</script>";
    page.browser.navigate(&format!("file://{}", scratch.write("changed.html", html).display()));
    assert_eq!(page.browser.evaluate("'hasRun' in window"), false);
}

fn empty_deep_and_wide_profiles_open(scratch: &Scratch) {
    convert(scratch, "", &[]);
    let mut page = Page::open(scratch, "out.html");
    assert_eq!(page.text("#empty strong"), "No samples");
    page.press("2 3 ArrowUp ArrowUp Enter Backspace e f c t");
    page.search("x");
    page.assert_quiet();

    convert(scratch, STACKS, &["--focus", "nothing"]);
    page.load(scratch, "out.html");
    assert_eq!(page.text("#empty strong"), "No samples pass the filters");

    convert(scratch, &format!("app;{}bottom 7\n", "again;".repeat(50_000)), &[]);
    page.load(scratch, "out.html");
    assert_eq!(page.row("again")["Total"], "7");
    page.press("3");
    assert_eq!(page.frame_at(0.5, 1), "bottom · 100.0% · 7 samples");

    let wide: String = (0..3000).map(|leaf| format!("app;main;leaf_{leaf:04} 1\n")).collect();
    convert(scratch, &wide, &[]);
    page.load(scratch, "out.html");
    assert_eq!(page.frame_at(0.5, 3), "3,000 narrow frames · 100.0% · 3,000 samples");
    let listed = page.names().len();
    page.browser.evaluate("functions.parentElement.scrollTop = 1e6");
    page.wait_for_paint();
    assert!(page.names().len() > listed);
    page.search("_29");
    assert_eq!(page.text("#matched"), "3.3% matched");
    page.assert_quiet();
}
