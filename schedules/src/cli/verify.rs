//! `mirecs verify`.

use std::path::Path;

use anyhow::Result;
use mirecs::{Emit, Pass, Pipeline};

use crate::job::Job;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    job: Job,
}

pub fn main(arguments: &Arguments) -> Result<()> {
    arguments.job.run(Path::new("-"), |_| Pipeline::new([Pass::Verify]).with_emit(Emit::Nothing))
}
