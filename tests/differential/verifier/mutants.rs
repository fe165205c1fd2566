//! Small random changes to real functions: whatever llc's verifier then rejects, ours must.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use fastrand::Rng;
use mirecs_tests::Flavour;

use super::{compile, verify};

const STAGES: [&str; 4] = ["machine-sink", "register-coalescer", "prologepilog", "livedebugvalues"];
const FLAGS: [&str; 9] = [
    "killed",
    "dead",
    "undef",
    "def",
    "implicit",
    "implicit-def",
    "renamable",
    "internal",
    "early-clobber",
];
const NUMBERS: [&str; 6] = ["0", "3", "-1", "-300", "5000", "5000000000"];

/// The numbers of the lines that are worth changing: the bodies', but for debug values.
fn code_lines(lines: &[String]) -> Vec<usize> {
    let mut is_body = false;
    let mut is_code = |line: &str| {
        is_body = line.starts_with("body:") || is_body && line != "...";
        is_body && line.starts_with("    ") && !line.contains("DBG_")
    };
    (0..lines.len()).filter(|&number| is_code(&lines[number])).collect()
}

/// What a word is, as far as its first character tells.
fn kind(word: &str) -> Option<char> {
    match word.chars().next()? {
        _ if word.starts_with("%bb.") => Some('b'),
        _ if word.starts_with("%ir") => None,
        sigil @ ('$' | '%') => Some(sigil),
        'A'..='Z' => Some('A'),
        '0'..='9' | '-' => Some('0'),
        _ => None,
    }
}

/// Where a line's registers, blocks, numbers and opcode are.
fn words(line: &str) -> Vec<(usize, &str)> {
    let code = line.split(" :: ").next().unwrap_or(line);
    let words = code.split([' ', ',']).filter(|word| kind(word).is_some());
    words.map(|word| (word.as_ptr().addr() - line.as_ptr().addr(), word)).collect()
}

/// Changes one or two lines, and returns the number of the first.
fn mutate(lines: &mut [String], code: &[usize], rng: &mut Rng) -> usize {
    let position = rng.usize(..code.len());
    let number = code[position];
    let near = code[rng.usize(position.saturating_sub(12)..code.len().min(position + 12))];
    let (line, other) = (lines[number].clone(), lines[near].clone());
    let Some((start, word)) = rng.choice(words(&line)) else { return number };
    let replace = |new: &str| format!("{}{new}{}", &line[..start], &line[start + word.len()..]);
    let others = words(&other).into_iter().map(|(_, word)| word);
    let (alike, unlike): (Vec<_>, Vec<_>) = others.partition(|other| kind(other) == kind(word));
    lines[number] = match rng.u8(..12) {
        0 => String::new(),
        1 => format!("{line}\n{other}"),
        2 => std::mem::replace(&mut lines[near], line.clone()),
        3 => {
            let mut items: Vec<_> = line.split(", ").collect();
            items.remove(rng.usize(items.len().min(2) - 1..items.len()));
            items.join(", ")
        }
        4 => replace(&format!("{word}, {word}")),
        5 | 6 => replace(&format!("{} {word}", FLAGS[rng.usize(..FLAGS.len())])),
        7 => line.replacen(&format!("{} ", FLAGS[rng.usize(..FLAGS.len())]), "", 1),
        8 => replace(rng.choice(unlike).unwrap_or(word)),
        _ if kind(word) == Some('0') => replace(NUMBERS[rng.usize(..NUMBERS.len())]),
        _ => replace(rng.choice(alike).unwrap_or(word)),
    };
    number
}

/// What llc says of `text`. It verifies whatever it reads.
fn llc_errors(flavour: Flavour, text: &str, path: &Path) -> Result<String> {
    fs::write(path, text)?;
    let mut llc = flavour.llc();
    llc.args(["-run-pass=none", "-filetype=null"]).env("LLVM_DISABLE_SYMBOLIZATION", "1");
    Ok(String::from_utf8(llc.arg(path).output()?.stderr)?)
}

/// `MUTANTS` in the environment sets how many are made for each target and stage.
#[test]
fn what_llc_rejects_is_rejected() -> Result<()> {
    let count: u64 = std::env::var("MUTANTS").map_or(Ok(100), |count| count.parse())?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("mutant.mir");
    let (mut rejected, mut accepted, mut missed) = (0, 0, Vec::new());
    for flavour in [Flavour::X86, Flavour::A64] {
        let texts = compile(flavour, "sample/sample.c", &STAGES, folder.path())?;
        for (stage, text) in STAGES.iter().zip(texts) {
            // Call sites go by position, so most mutants would be refused for them alone.
            let lines =
                text.lines().filter(|line| !line.contains("{ bb: ") && !line.contains("{ arg: "));
            let lines: Vec<_> = lines.map(String::from).collect();
            assert_eq!(
                llc_errors(flavour, &(lines.join("\n") + "\n"), &path)?,
                "",
                "{flavour}, {stage}"
            );
            let code = code_lines(&lines);
            for seed in 0..count {
                let mut mutant = lines.clone();
                let changed = mutate(&mut mutant, &code, &mut Rng::with_seed(seed));
                let text = mutant.join("\n") + "\n";
                if mutant == lines {
                    continue;
                } else if let Err(errors) = verify(&text, None) {
                    ensure!(!errors.to_string().contains("[internal-error]"), "{errors}");
                    rejected += 1;
                    continue;
                }
                let errors = llc_errors(flavour, &text, &path)?;
                match errors.lines().find(|line| line.contains("Bad machine code")) {
                    Some(error) => missed.push(format!(
                        "{flavour}, {stage}, seed {seed}: {error}\n{}\n{}",
                        lines[changed], mutant[changed]
                    )),
                    None => accepted += 1,
                }
            }
        }
    }
    println!("{rejected} rejected, {accepted} passed by both, {} missed", missed.len());
    ensure!(missed.is_empty(), "{}", missed.join("\n"));
    ensure!(rejected > count && accepted > count, "the mutants should be of both kinds");
    Ok(())
}
