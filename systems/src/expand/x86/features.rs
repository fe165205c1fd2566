//! The x86 features that change an expansion. The lists were found by trying each name in llc 22.

bitflags::bitflags! {
    /// What a processor has beyond SSE2.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Features: u8 {
        const AVX = 1;
        const AVX512F = 1 << 1;
        /// AVX-512 on 128 and 256 bits.
        const VL = 1 << 2;
        /// Mask registers of 64 bits.
        const BW = 1 << 3;
        /// General registers 16 to 31.
        const EGPR = 1 << 4;
        /// User interrupts.
        const UINTR = 1 << 5;
    }
}

impl Features {
    const FOUNDATION: Self = Self::AVX.union(Self::AVX512F);
    const AVX512: Self = Self::FOUNDATION.union(Self::VL).union(Self::BW);

    /// Those of the processor that a `target-cpu` attribute names.
    pub fn of_cpu(name: &str) -> Self {
        match name {
            "alderlake"
            | "bdver1"
            | "bdver2"
            | "bdver3"
            | "bdver4"
            | "broadwell"
            | "btver2"
            | "core-avx-i"
            | "core-avx2"
            | "core_2nd_gen_avx"
            | "core_3rd_gen_avx"
            | "core_4th_gen_avx"
            | "core_4th_gen_avx_tsx"
            | "core_5th_gen_avx"
            | "core_5th_gen_avx_tsx"
            | "corei7-avx"
            | "gracemont"
            | "haswell"
            | "ivybridge"
            | "meteorlake"
            | "raptorlake"
            | "sandybridge"
            | "skylake"
            | "x86-64-v3"
            | "znver1"
            | "znver2"
            | "znver3" => Self::AVX,
            "arrowlake" | "arrowlake-s" | "arrowlake_s" | "clearwaterforest" | "grandridge"
            | "lunarlake" | "pantherlake" | "sierraforest" | "wildcatlake" => {
                Self::AVX | Self::UINTR
            }
            "knl" | "knm" | "mic_avx512" => Self::FOUNDATION,
            "cannonlake" | "cascadelake" | "cooperlake" | "icelake-client" | "icelake-server"
            | "icelake_client" | "icelake_server" | "rocketlake" | "skx" | "skylake-avx512"
            | "skylake_avx512" | "tigerlake" | "x86-64-v4" | "znver4" | "znver5" => Self::AVX512,
            "emeraldrapids" | "graniterapids" | "graniterapids-d" | "graniterapids_d"
            | "sapphirerapids" => Self::AVX512 | Self::UINTR,
            "diamondrapids" | "novalake" => Self::all(),
            _ => Self::empty(),
        }
    }

    /// Switches a feature on with all that it needs, or off with all that needs it.
    pub fn switch(&mut self, name: &str, is_on: bool) {
        let beyond_avx2 = Self::AVX512 - Self::AVX;
        let (needs, needed_by) = match name {
            "sse" | "sse2" | "sse3" | "ssse3" | "sse4.1" | "sse4.2" => {
                (Self::empty(), Self::AVX512)
            }
            "avx" => (Self::AVX, Self::AVX512),
            "avx2" | "f16c" | "fma" => (Self::AVX, beyond_avx2),
            "avxifma" | "avxneconvert" | "avxvnni" | "avxvnniint16" | "avxvnniint8" | "fma4"
            | "sha512" | "sm3" | "sm4" | "vaes" | "vpclmulqdq" | "xop" => {
                (Self::AVX, Self::empty())
            }
            "avx512f" => (Self::FOUNDATION, beyond_avx2),
            "avx512vl" => (Self::FOUNDATION | Self::VL, Self::VL),
            "avx512bw" => (Self::FOUNDATION | Self::BW, Self::BW),
            "avx512bf16" | "avx512bitalg" | "avx512fp16" | "avx512vbmi" | "avx512vbmi2" => {
                (Self::FOUNDATION | Self::BW, Self::empty())
            }
            "egpr" => (Self::EGPR, Self::EGPR),
            "uintr" => (Self::UINTR, Self::UINTR),
            _ if name.starts_with("avx512") => (Self::FOUNDATION, Self::empty()),
            _ if name.starts_with("avx10.") => (Self::AVX512, Self::empty()),
            _ => return,
        };
        *self = if is_on { *self | needs } else { *self - needed_by };
    }
}
