//! A line on standard error that shows how far a long run has come.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use mirecs::engine::mir::Module;

/// A run that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// Appears only on a terminal, and is erased when dropped: drop it before writing any output.
pub struct Progress {
    bar: ProgressBar,
    /// The thread that draws, which ends when the sender is dropped.
    painter: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ")
}

impl Progress {
    /// Starts the clock. Until [`Self::expect`], the line says that input is being read.
    pub fn start() -> Self {
        let bar = ProgressBar::hidden().with_style(style("reading {elapsed}"));
        let painter = io::stderr().is_terminal().then(|| {
            let (bar, (sender, receiver)) = (bar.clone(), mpsc::channel());
            let outlasts =
                move |time| receiver.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            let paint = move || {
                if outlasts(PATIENCE) {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                    while outlasts(REDRAW_INTERVAL) {
                        bar.tick();
                    }
                }
            };
            Some((sender, thread::Builder::new().spawn(paint).ok()?))
        });
        Self { bar, painter: painter.flatten() }
    }

    /// Says which functions of `module` are the work to do.
    pub fn expect(&self, module: &Module, functions: &[usize]) {
        self.bar.set_length(functions.iter().map(|&it| module.function_bytes(it) as u64).sum());
        self.bar.set_style(style("working [{bar:30}] {percent}% {elapsed}"));
    }

    /// Says that one of them is done.
    pub fn advance(&self, module: &Module, function: usize) {
        self.bar.inc(module.function_bytes(function) as u64);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((sender, painter)) = self.painter.take() {
            drop(sender);
            _ = painter.join();
        }
        self.bar.finish_and_clear();
    }
}
