//! What an expansion needs to know beyond its function: the processor's features and the code model.

use std::str::FromStr;

use bevy_ecs::component::Component;
use mirecs_engine::ir::Function;
use mirecs_engine::mir::Module;
use mirecs_engine::target::Arch;

use super::{aarch64, x86};

/// How far apart code and data may lie. LLVM's "Code Model" module flag numbers them in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CodeModel {
    /// Within 1 MB, on AArch64.
    Tiny,
    /// Within 2 GB on x86-64, and 4 GB on AArch64.
    #[default]
    Small,
    /// In the top 2 GB, on x86-64.
    Kernel,
    /// Large data may lie anywhere.
    Medium,
    /// Anything may lie anywhere.
    Large,
}

impl CodeModel {
    const ALL: [(&str, Self); 5] = [
        ("tiny", Self::Tiny),
        ("small", Self::Small),
        ("kernel", Self::Kernel),
        ("medium", Self::Medium),
        ("large", Self::Large),
    ];
}

impl FromStr for CodeModel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|&(name, _)| name == text);
        found.map(|(_, model)| model).ok_or("expected tiny, small, kernel, medium or large")
    }
}

/// llc's `-code-model` and `-mattr`, which override what the input says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TargetOptions {
    /// The code model, in place of the module's.
    pub code_model: Option<CodeModel>,
    /// Features such as `+avx2,-fma`, applied after each function's own.
    pub features: String,
}

/// The processor and code model that a function is compiled for. The default is llc's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Component)]
pub struct Subtarget {
    /// The code model.
    pub code_model: CodeModel,
    pub(super) x86: x86::Features,
    pub(super) aarch64: aarch64::Features,
}

impl Subtarget {
    /// What `options`, the function's IR attributes and its module's flags add up to.
    pub fn of(module: &Module, function: &Function, options: &TargetOptions) -> Self {
        let own_model = || CodeModel::ALL.get(usize::try_from(module.flag("Code Model")?).ok()?);
        let code_model = options.code_model.or_else(|| own_model().map(|&(_, model)| model));
        let mut subtarget = Self { code_model: code_model.unwrap_or_default(), ..Self::default() };
        let (arch, attributes) = (function.triple.arch, module.attributes(function.name()));
        match arch {
            Arch::X86_64 => {
                subtarget.x86 = x86::Features::of_cpu(attributes.get("target-cpu").unwrap_or(""));
            }
            Arch::AArch64 => subtarget.aarch64 = aarch64::Features::of(module, function),
        }
        subtarget
            .with_features(arch, attributes.get("target-features").unwrap_or(""))
            .with_features(arch, &options.features)
    }

    /// Switches features on and off in order, from a list such as `+avx2,-fma`.
    /// Those that no expansion depends on are ignored.
    pub fn with_features(mut self, arch: Arch, list: &str) -> Self {
        for feature in list.split(',') {
            let (name, is_on) = (feature.trim_start_matches(['+', '-']), !feature.starts_with('-'));
            match arch {
                Arch::X86_64 => self.x86.switch(name, is_on),
                Arch::AArch64 => self.aarch64.switch(name, is_on),
            }
        }
        self
    }
}
