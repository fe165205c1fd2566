//! The `mirecs` program: options, exit codes, messages and how output is written.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use mirecs::Pass;
use mirecs_tests::paths::{fixture, mirecs, workspace};
use serde_json::{Map, Value};
use tempfile::TempDir;

const GOOD: &str = "$eax = MOV32ri 1";
const UNDEFINED: &str = "$eax = MOV32rr $ecx";

/// A folder that holds `in.mir`, with a function `fN` for each instruction given.
struct Folder(TempDir);

impl Folder {
    fn with<'a>(instructions: impl IntoIterator<Item = &'a str>) -> Self {
        let function = |(index, instruction)| {
            format!(
                "---\nname: f{index}\ntracksRegLiveness: true\nbody: |\n  bb.0:\n    \
                 {instruction}\n    RET64\n...\n"
            )
        };
        let folder = Self(TempDir::new().unwrap());
        let text: String = instructions.into_iter().enumerate().map(function).collect();
        fs::write(folder.path("in.mir"), text).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(mirecs());
        command.current_dir(&self.0).args(arguments.split(' ')).args(["--triple", "x86_64"]);
        command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    /// The exit code, standard output and standard error.
    fn run(&self, arguments: &str) -> (i32, String, String) {
        outcome(self.command(arguments).output().unwrap())
    }
}

fn outcome(output: Output) -> (i32, String, String) {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn a_file_a_pipe_and_any_thread_count_give_the_same_output() {
    let folder = Folder::with([GOOD; 1000]);
    let (code, expected, _) = folder.run("run --threads 1 in.mir");
    assert_eq!((code, expected.matches("MOV32ri 1").count()), (0, 1000));
    assert_eq!(folder.run("run --threads 5 in.mir -o out.mir"), (0, "".into(), "".into()));
    assert_eq!(folder.read("out.mir"), expected);

    let mut command = folder.command("run --threads 2 -");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(folder.read("in.mir").as_bytes()).unwrap();
    assert_eq!(outcome(child.wait_with_output().unwrap()).1, expected);
}

#[test]
fn only_the_named_passes_and_functions_run() {
    let folder = Folder::with([GOOD, UNDEFINED, GOOD]);
    assert_eq!(folder.run("run -p none in.mir").0, 0);
    assert_eq!(folder.run("run -p machineverifier,machineverifier in.mir").0, 1);
    assert_eq!(folder.run("run in.mir").0, 1);
    let (code, output, _) = folder.run("run --function f2 --function f0 in.mir");
    let names: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("name:")).collect();
    assert_eq!((code, names.iter().map(|name| name.trim()).collect()), (0, vec!["f0", "f2"]));
    let (code, _, errors) = folder.run("verify --function g in.mir");
    assert_eq!((code, errors.as_str()), (1, "error: in.mir: there is no function named 'g'\n"));
}

#[test]
fn an_error_shows_its_rule_place_and_line() {
    let expected = "\
error[undefined-physical]: $ecx is used, but is not live here
  --> in.mir:14:5
   |
14 |     $eax = MOV32rr $ecx
   |     ^^^^^^^^^^^^^^^^^^^
   |
   = note: in function 'f1', block bb.0
";
    assert_eq!(
        Folder::with([GOOD, UNDEFINED]).run("verify in.mir"),
        (1, "".into(), expected.into())
    );
}

#[test]
fn a_function_that_cannot_be_read_hides_no_other_error() {
    let folder = Folder::with([UNDEFINED, "NO_SUCH_OPCODE", GOOD, UNDEFINED]);
    let (code, _, errors) = folder.run("verify in.mir");
    let places: Vec<_> = errors.lines().filter_map(|line| line.split_once("--> ")).collect();
    let places: Vec<_> = places.into_iter().map(|(_, place)| place).collect();
    assert_eq!((code, places), (1, vec!["in.mir:6:5", "in.mir:14:5", "in.mir:30:5"]));
}

#[test]
fn colour_can_be_forced_and_refused() {
    let folder = Folder::with([UNDEFINED]);
    let is_coloured = |variables: &[&str]| {
        let mut command = folder.command("verify in.mir");
        command.envs(variables.iter().map(|name| (name, "1")));
        command.output().unwrap().stderr.contains(&0x1b)
    };
    assert!(is_coloured(&["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn wrong_usage_exits_with_2_and_a_bad_file_with_1() {
    let folder = Folder::with([GOOD]);
    for usage in ["run", "run -p nothing in.mir", "run --threads 0 in.mir", "run --emit x in.mir"] {
        assert_eq!(folder.run(usage).0, 2, "{usage}");
    }
    for (arguments, message) in [
        ("run absent.mir", "error: cannot read absent.mir: "),
        ("run in.mir -o absent/out.mir", "error: cannot write absent/out.mir: "),
        ("run in.mir -o .", "error: cannot write .: "),
    ] {
        let (code, _, errors) = folder.run(arguments);
        assert!(code == 1 && errors.starts_with(message), "{errors}");
    }
}

#[test]
fn a_failure_writes_nothing() {
    let folder = Folder::with([GOOD; 5000].into_iter().chain([UNDEFINED]));
    fs::write(folder.path("old.mir"), "old").unwrap();
    for output in ["old.mir", "new.mir", "-"] {
        let (code, printed, _) = folder.run(&format!("run in.mir --timings t.json -o {output}"));
        assert_eq!((code, printed.as_str()), (1, ""));
    }
    assert_eq!(folder.read("old.mir"), "old");
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 2, "no file is left behind");
}

#[test]
fn timings_name_parsing_printing_and_each_pass() {
    let folder = Folder::with([GOOD]);
    assert_eq!(folder.run("run -p machineverifier,machineverifier --timings t.json in.mir").0, 0);
    let timings: Map<String, Value> = serde_json::from_str(&folder.read("t.json")).unwrap();
    assert_eq!(timings.keys().collect::<Vec<_>>(), ["machineverifier", "parse", "print"]);
    assert!(timings.values().all(Value::is_f64));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(mirecs());
    command.args(["run", "-p", "none"]).arg(fixture("sample/x86.mir")).stdout(writer);
    assert_eq!(outcome(command.output().unwrap()), (0, "".into(), "".into()));
}

#[cfg(unix)]
#[test]
fn links_permissions_and_devices_survive() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::with([GOOD]);
    let expected = folder.run("run in.mir").1;
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    for name in ["real", "linked"] {
        fs::write(folder.path(name), "old").unwrap();
    }
    fs::set_permissions(folder.path("real"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real", folder.path("link")).unwrap();
    symlink("absent", folder.path("dangling")).unwrap();
    fs::hard_link(folder.path("linked"), folder.path("hard")).unwrap();
    for (output, written) in
        [("link", "real"), ("dangling", "absent"), ("hard", "linked"), ("new", "new")]
    {
        assert_eq!(folder.run(&format!("run in.mir -o {output}")).0, 0);
        assert_eq!(folder.read(written), expected);
    }
    assert!(folder.path("link").is_symlink() && folder.path("dangling").is_symlink());
    assert_eq!((mode("real"), mode("new")), (0o640, mode("in.mir")));

    assert_eq!(folder.run("run in.mir -o /dev/stdout").1, expected);
    assert_eq!(folder.run("run in.mir -o /dev/null"), (0, "".into(), "".into()));
    assert!(!Path::new("/dev/null").is_file());
    assert_eq!(folder.run("run in.mir -o in.mir").0, 0);
    assert_eq!(folder.read("in.mir"), expected);
}

#[test]
fn the_manual_lists_every_pass() {
    let manual = fs::read_to_string(workspace().join("docs/command-line.md")).unwrap();
    for pass in Pass::ALL {
        assert!(manual.contains(&format!("\n| `{pass}` |")), "{pass}");
    }
}
