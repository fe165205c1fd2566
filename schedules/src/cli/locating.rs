//! What `explain` and `report` share: the locations of each chosen function, ready for questions.

use anyhow::Result;
use mirecs::Report;
use mirecs::engine::ir::Function;
use mirecs::engine::mir::{Module, Parser};
use mirecs::systems::explain::Explainer;
use mirecs::systems::live_debug_values::{LocationFinder, Locations};
use mirecs::text::{Problem, Problems};

use crate::input::Reading;
use crate::progress::Progress;

/// Calls `each` with the functions of `module` that `reading` selects, in order.
pub fn each_located(
    module: &Module,
    reading: &Reading,
    progress: Progress,
    mut each: impl FnMut(&Function, &Explainer) -> Result<()>,
) -> Result<()> {
    let text = reading.select(module)?;
    module.read_source()?;
    progress.expect(module, text.functions());
    let (mut parser, mut finder) = (Parser::default(), LocationFinder::default());
    let mut locations = Locations::default();
    for &index in text.functions() {
        let function = parser.parse(module, index)?;
        finder.find(&function, &mut locations).map_err(|diagnostic| {
            Problems(vec![Problem::Rejected(Report::new(&function, diagnostic, Some(module)))])
        })?;
        each(&function, &Explainer::new(&function, &locations))?;
        progress.advance(module, index);
    }
    Ok(())
}
