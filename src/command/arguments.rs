//! The command line.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use super::output::ReportFiles;
use super::profile;
use super::values::{
    parse_dim, parse_input, parse_mebibytes, parse_option, parse_percent, parse_shape, parse_shard,
};
use crate::models::TensorInfo;
use crate::report::Shard;
use crate::settings::parse_time;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};

/// Finds memory leaks in inference runtimes, and shrinks each to a minimal trace of calls.
#[derive(Parser)]
#[command(name = "leakproof", after_help = EXIT_STATUSES, arg_required_else_help = true, args_conflicts_with_subcommands = true)]
pub struct Arguments {
    /// Print the version, and those of the runtimes that are found
    #[arg(short = 'V', long)]
    version: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
}

impl Arguments {
    /// The parser of the command line.
    ///
    /// A variable that is set but empty counts as unset. CI systems set one so for an input that
    /// was left out.
    pub fn parser() -> clap::Command {
        let is_blank = |name| std::env::var(name).is_ok_and(|value| value.trim().is_empty());
        let without_blanks =
            |flag: clap::Arg| match flag.get_env().map(ToOwned::to_owned).is_some_and(is_blank) {
                true => flag.env(None),
                false => flag,
            };
        <Self as CommandFactory>::command()
            .mut_subcommands(|subcommand| subcommand.mut_args(without_blanks))
    }
}

const EXIT_STATUSES: &str =
    "Exit status: 0 clean, 1 findings, 2 bad usage, bad input or an error, 3 inconclusive.";

#[derive(Subcommand)]
pub enum Command {
    /// Search for leaks in a runtime while it loads and runs a model, in Python functions, or in a server
    #[command(after_help = EXIT_STATUSES)]
    Check {
        /// Models, folders to search for them, Python files, or a file of requests [default: those in leakproof.toml,
        /// or without that file a small embedded model]
        #[arg(value_name = "MODEL|DIR|FILE.py|FILE.http")]
        models: Vec<PathBuf>,
        /// Check share I of N, from 1: of the models, or of the cases if there is one model
        #[arg(long, value_name = "I/N", value_parser = parse_shard)]
        shard: Option<Shard>,
        #[command(flatten)]
        options: CheckOptions,
        #[command(flatten)]
        server: ServerOptions,
    },
    /// Find what grows in a program, while it runs as it is
    #[command(after_help = EXIT_STATUSES)]
    Watch(WatchOptions),
    /// Run one trace to a verdict
    #[command(after_help = EXIT_STATUSES)]
    Replay {
        /// A saved trace, or a file with a trace copied from a report
        #[arg(required_unless_present = "program")]
        trace: Option<PathBuf>,
        /// A model, or a file of requests [default: the one that the trace names, or else as for `soak`]
        model: Option<PathBuf>,
        #[command(flatten)]
        options: CheckOptions,
        #[command(flatten)]
        server: ServerOptions,
    },
    /// Run mixed traffic in one process for the whole of --time, and shrink whatever grows
    #[command(after_help = EXIT_STATUSES)]
    Soak {
        /// A model, or a file of requests [default: the one in leakproof.toml, or without that file a small embedded one]
        model: Option<PathBuf>,
        #[command(flatten)]
        options: CheckOptions,
        #[command(flatten)]
        server: ServerOptions,
    },
    /// Show what each operation allocates, and compare it with a baseline
    #[command(
        after_help = "Exit status: 0 done, 1 a figure rose above its baseline, 2 bad usage, bad input or an error."
    )]
    Profile {
        /// A model, or a file of requests [default: the one in leakproof.toml, or without that file a small embedded one]
        model: Option<PathBuf>,
        #[command(flatten)]
        model_options: ModelOptions,
        #[command(flatten)]
        options: ProfileOptions,
        #[command(flatten)]
        server: ServerOptions,
    },
    /// Find the leaks in five re-enacted bug reports, and pass their fixed twins
    Demo {
        #[command(flatten)]
        search: SearchOptions,
    },
    /// Join JSON reports, such as those of shards
    #[command(after_help = EXIT_STATUSES)]
    Merge {
        #[arg(value_name = "REPORT", required = true)]
        reports: Vec<PathBuf>,
        /// Print a line for each check that decided nothing, and the summary, but no whole report
        #[arg(long)]
        summary: bool,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// List what is new, gone and changed between two JSON reports
    #[command(
        after_help = "Exit status: 0 nothing is worse, 1 something is new or larger, 2 bad usage, bad input, or a check that failed or is missing, 3 something could not be compared."
    )]
    Compare {
        #[arg(value_name = "OLD.json")]
        old: PathBuf,
        #[arg(value_name = "NEW.json")]
        new: PathBuf,
        /// How far a figure may rise, such as 5% [default: 25% for memory, 10% for a leak's rate]
        #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
        tolerance: Option<f64>,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub fn model_options(&mut self) -> Option<&mut ModelOptions> {
        match self {
            Self::Profile { model_options, .. } => Some(model_options),
            other => Some(&mut other.check_options()?.model),
        }
    }

    pub fn check_options(&mut self) -> Option<&mut CheckOptions> {
        match self {
            Self::Check { options, .. }
            | Self::Replay { options, .. }
            | Self::Soak { options, .. } => Some(options),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum RuntimeName {
    Tract,
    Onnxruntime,
    Tvm,
    Litert,
    Openvino,
    #[value(name = "llama.cpp")]
    LlamaCpp,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Allocator {
    Pooled,
    Naive,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "The model and its runtime")]
pub struct ModelOptions {
    /// A file of defaults, with a section for each model [default: leakproof.toml, in this
    /// folder or the nearest above it]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Do not read leakproof.toml
    #[arg(long, conflicts_with = "config")]
    pub no_config: bool,
    /// The runtime to check [default: that of --library, or the one that reads the model; tract for
    /// ONNX]
    #[arg(long)]
    pub runtime: Option<RuntimeName>,
    /// The runtime's shared library, or its folder [default: found by looking]
    #[arg(long, value_name = "PATH")]
    pub library: Option<PathBuf>,
    /// ONNX Runtime and OpenVINO: a shared library of further operators
    #[arg(long = "extension", value_name = "LIBRARY")]
    pub extensions: Vec<PathBuf>,
    /// The sizes for a free dimension, both ends included [default: found by trying]
    #[arg(long = "dim", value_name = "NAME=LO..HI", value_parser = parse_dim)]
    pub dims: Vec<(String, RangeInclusive<usize>)>,
    /// Real data for an input [default: test_data_set_* beside the model, or else made up]
    #[arg(long = "input", value_name = "NAME=FILE.npy", value_parser = parse_input)]
    pub inputs: Vec<(String, PathBuf)>,
    /// Recorded requests: .npz files with an array for each input, by name
    #[arg(long = "inputs", value_name = "DIR|FILE.npz", conflicts_with = "inputs")]
    pub requests: Option<PathBuf>,
    /// A setting of the runtime's own, under its name for it
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = parse_option)]
    pub options: Vec<(String, String)>,
    /// TVM: the type and shape of an input, such as 'x=f32[n,16]'
    #[arg(long = "shape", value_name = "NAME=TYPE[..]", value_parser = parse_shape)]
    pub shapes: Vec<(String, TensorInfo)>,
    /// TVM: the virtual machine's allocator [default: pooled]
    #[arg(long)]
    pub allocator: Option<Allocator>,
    /// ONNX Runtime: the threads for one operator; 0 lets it choose [default: 1]
    #[arg(long, value_name = "N")]
    pub threads: Option<u16>,
    /// ONNX Runtime: turn the arena off, which hides the size of a leaked tensor
    #[arg(long)]
    pub no_arena: bool,
    /// ONNX Runtime: turn the memory pattern off
    #[arg(long)]
    pub no_memory_pattern: bool,
}

#[derive(Args, Clone)]
pub struct CheckOptions {
    #[command(flatten)]
    pub model: ModelOptions,
    #[command(flatten)]
    pub search: SearchOptions,
    /// Search only these operations, and those that make what they need
    #[arg(long, value_name = "OPERATION,..", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Fail if more than this many MiB are kept between calls, beyond what loading took
    #[arg(long, value_name = "MIB", value_parser = parse_mebibytes)]
    pub max_retained: Option<u32>,
    /// Write, for each finding and suspect, a program that shows it without leakproof
    #[arg(long, value_name = "DIR")]
    pub repro: Option<PathBuf>,
}

#[derive(Args)]
pub struct ServerOptions {
    /// For a file of requests: the server's program and its arguments. `{port}` stands for the
    /// port that it is to listen on, which is also in the variable PORT
    #[arg(last = true, value_name = "PROGRAM")]
    pub program: Vec<OsString>,
}

impl ServerOptions {
    /// For a command that names no file before `--`: one word after it is a path, and no program.
    pub fn take_lone_path(&mut self) -> Option<PathBuf> {
        let is_lone = self.program.len() == 1;
        self.program.pop_if(|_| is_lone).map(Into::into)
    }
}

#[derive(Args)]
pub struct WatchOptions {
    /// A dynamically linked program in any language, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub program: Vec<OsString>,
    /// End the program after this long, such as 30s or 8h [default: wait for it, or for Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub time: Option<Duration>,
    /// Tolerate the leaks listed in a TOML allow file or a LeakSanitizer suppression file
    #[arg(long, value_name = "FILE")]
    pub allow: Vec<PathBuf>,
    #[command(flatten)]
    pub files: ReportFiles,
}

#[derive(Args)]
#[command(next_help_heading = "The profile")]
pub struct ProfileOptions {
    /// Show the N stacks that allocate most often in each operation
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "3")]
    pub stacks: Option<usize>,
    /// Show how the figures grow with a free dimension
    #[arg(long, value_name = "NAME")]
    pub along: Option<String>,
    /// Take fewer samples of slow operations, to end in about this time [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub time: Option<Duration>,
    #[arg(long, value_name = "FILE", help = profile::SAVE.help)]
    pub save: Option<PathBuf>,
    /// Show what changed since a saved baseline, and exit 1 if something rose
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    #[arg(long, value_name = "FILE|-", help = profile::JSON.help)]
    pub json: Option<PathBuf>,
    #[arg(long, value_name = "FILE", help = profile::HTML.help)]
    pub html: Option<PathBuf>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "The search")]
pub struct SearchOptions {
    /// Fix the cases and their order [default: a new seed]
    #[arg(long, value_name = "N", env = "LEAKPROOF_SEED")]
    pub seed: Option<u64>,
    /// The number of random cases [default: 256]
    #[arg(long, value_name = "N", env = "LEAKPROOF_CASES")]
    pub cases: Option<u32>,
    /// The horizon: how long growth must last to be a finding [default: 4096]
    #[arg(long, value_name = "N", env = "LEAKPROOF_LAPS", value_parser = clap::value_parser!(u32).range(1..))]
    pub laps: Option<u32>,
    /// Start no new case after this long, such as 30s or 5m. Confirming and shrinking a finding
    /// may go on until --deadline [default: 60s]
    #[arg(long, value_name = "TIME", env = "LEAKPROOF_TIME", value_parser = parse_time)]
    pub time: Option<Duration>,
    /// Report whatever is known after this long [default: three times --time, and at least 3m]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub deadline: Option<Duration>,
    /// Run this many traces, or models, side by side [default: the number of cores, up to 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub jobs: Option<u16>,
    /// Report a hang when one call takes this long [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub call_timeout: Option<Duration>,
    /// End a run early once it has grown by this many MiB [default: 4096, or a quarter of what is
    /// available]. A soak also projects when its process will be this large
    #[arg(long, value_name = "MIB", value_parser = parse_mebibytes)]
    pub memory_limit: Option<u32>,
    /// Tolerate the leaks listed in a TOML allow file or a LeakSanitizer suppression file
    #[arg(long, value_name = "FILE")]
    pub allow: Vec<PathBuf>,
    #[command(flatten)]
    pub files: ReportFiles,
}
