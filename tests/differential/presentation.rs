//! What people see: the report in headless Chromium, and progress on a terminal.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use mirecs_tests::paths::{fixture, mirecs, shared};
use mirecs_tests::{Flavour, llvm, run};
use serde_json::{Value, json};

/// Opens the report for `arguments`, runs the body of an async function in it, and returns its result.
fn in_browser(folder: &Path, arguments: &str, script: &str) -> Result<Value> {
    let page = run(Command::new(mirecs()).current_dir(folder).args(arguments.split(' ')))?;
    let driver = format!(
        "<script>
        const texts = (selector) => [...document.querySelectorAll(selector)].map((it) => it.textContent);
        const settle = () => new Promise((resolve) => setTimeout(resolve));
        const set = (id, value, event) => Object.assign(part(id), {{ value }}).dispatchEvent(new Event(event));
        (async () => {{ await settle(); {script} }})().catch(String).then((result) => {{
          document.documentElement.textContent = '@@' + JSON.stringify(result).replace(/[<>&]/g,
            (it) => '\\\\u00' + it.charCodeAt(0).toString(16)) + '@@';
        }});
        </script>"
    );
    fs::write(folder.join("page.html"), page + &driver)?;
    let dom = run(Command::new("chromium")
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"])
        .args(["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"])
        .args(["--window-size=1280,900", "--virtual-time-budget=5000", "--dump-dom"])
        .arg(format!("--user-data-dir={}", folder.join("profile").display()))
        .arg(folder.join("page.html")))?;
    let result = dom.split("@@").nth(1).context("the page gave no result")?;
    serde_json::from_str(result).context("the script did not finish")
}

#[test]
fn the_page_shows_llvms_wrong_location_and_keeps_names_as_text() -> Result<()> {
    const NAME: &str = "</script><!--<img src=x>Vec<T>&amp;";
    let folder = tempfile::tempdir()?;
    let [input, ready, theirs] =
        ["in.mir", "ready.mir", "llvm.mir"].map(|it| folder.path().join(it));
    let text = fs::read_to_string(fixture("locations/w04-instrref-stp-overwrites-slot.mir"))?;
    fs::write(&input, text.replace("name: \"x\"", &format!("name: \"{NAME}\"")))?;
    run(&mut llvm::llc_ready(&shared(), &input, &ready))?;
    run(Flavour::A64Ir.llc().arg("-run-pass=livedebugvalues").arg(&ready).arg("-o").arg(&theirs))?;
    let script = "
        set('variable-order', 'Other: most wrong', 'change');
        document.querySelector('#variables .row').click();
        document.querySelector('#code .row:last-child').click();
        await settle();
        const canvas = document.querySelector('#variables canvas');
        const colour = (x, y) => [...canvas.getContext('2d').getImageData(x * canvas.width, y, 1, 1).data];
        return {
          name: document.querySelector('#variables .name').firstChild.data,
          images: document.images.length,
          status: texts('#status'),
          verdict: part('verdict').textContent.split(':')[0],
          mark: colour(0.9, 16),
        };";
    let expected = json!({
        "name": format!("{NAME} "),
        "images": 0,
        "status": ["the constant 11"],
        "verdict": "The other is wrong",
        "mark": [0xe0, 0x19, 0x1f, 0xff],
    });
    assert_eq!(in_browser(folder.path(), "report in.mir --against llvm.mir", script)?, expected);
    Ok(())
}

#[test]
fn a_huge_function_has_only_its_visible_rows_in_the_page() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let generate =
        "gen --shape diamonds --instructions 125000 --blocks 3000 --variables 100 -o in.mir";
    run(Command::new(mirecs()).current_dir(&folder).args(generate.split(' ')))?;
    let script = "
        const last = sheet.code.length - 1;
        location.hash = `#0/99/${last}`;
        await new Promise((resolve) => addEventListener('hashchange', resolve));
        part('zoom-in').click();
        return {
          isHuge: last >= 100000,
          isLight: document.querySelectorAll('*').length < 1000,
          showsLast: texts('#code [aria-selected=true] .number')[0] === `${last}`,
          isZoomed: view.length < last / 3 && view.from + view.length === last + 1,
        };";
    let expected = json!({"isHuge": true, "isLight": true, "showsLast": true, "isZoomed": true});
    assert_eq!(in_browser(folder.path(), "report in.mir", script)?, expected);
    Ok(())
}

#[test]
fn a_long_run_shows_progress_only_on_a_terminal() -> Result<()> {
    let folder = tempfile::tempdir()?;
    // The input ends only once the log shows progress, or after `$TRIES` tenths of a second.
    let slow = r#"(cat "$INPUT"; for _ in $(seq $TRIES); do grep -qs reading log && break; sleep 0.1; done) |
        "$MIRECS" verify -"#;
    let output = |command: &mut Command, tries: &str| {
        command
            .current_dir(&folder)
            .env("MIRECS", mirecs())
            .env("INPUT", fixture("sample/x86.mir"));
        run(command.envs([("TERM", "xterm"), ("SHELL", "/bin/sh"), ("TRIES", tries)]))
    };
    assert_eq!(output(Command::new("sh").args(["-c", &format!("{slow} 2>&1")]), "15")?, "");
    let shown = output(Command::new("script").args(["-qefc", slow, "log"]), "300")?;
    assert!(shown.contains("reading ") && shown.ends_with("\u{1b}[2K"), "{shown:?}");
    Ok(())
}
