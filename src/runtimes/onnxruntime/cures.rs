//! The settings of ONNX Runtime that may lower its use of memory.

use super::options::{ARENA, EXTEND_STRATEGY, MEMORY_PATTERN, SHRINKAGE};
use crate::models::MemorySetting;

pub const MEMORY_SETTINGS: &[MemorySetting] = &[
    MemorySetting {
        option: (SHRINKAGE, "cpu:0"),
        purpose: "shrink the arena after each run",
        python: r#"run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")  # and pass run_options to each run"#,
        c: r#"api->AddRunConfigEntry(run_options, "memory.enable_memory_arena_shrinkage", "cpu:0"); /* and pass them to each Run */"#,
    },
    MemorySetting {
        option: (MEMORY_PATTERN, "false"),
        purpose: "turn the memory pattern off",
        python: "session_options.enable_mem_pattern = False",
        c: "api->DisableMemPattern(session_options);",
    },
    MemorySetting {
        option: (ARENA, "false"),
        purpose: "turn the arena off",
        python: "session_options.enable_cpu_mem_arena = False",
        c: "api->DisableCpuMemArena(session_options);",
    },
    MemorySetting {
        option: (EXTEND_STRATEGY, "kSameAsRequested"),
        purpose: "extend the arena by no more than is asked for",
        python: r#"cpu = onnxruntime.OrtMemoryInfo("Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT)
onnxruntime.create_and_register_allocator(cpu, onnxruntime.OrtArenaCfg({"arena_extend_strategy": 1}))
session_options.add_session_config_entry("session.use_env_allocators", "1")"#,
        c: r#"OrtMemoryInfo *cpu; api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &cpu);
OrtArenaCfg *arena; api->CreateArenaCfg(0, /* kSameAsRequested */ 1, -1, -1, &arena);
api->CreateAndRegisterAllocator(env, cpu, arena);
api->AddSessionConfigEntry(session_options, "session.use_env_allocators", "1");"#,
    },
];

/// The setting with which this one makes every run fail.
pub fn excluded_by(key: &str) -> Option<(&'static str, &'static str)> {
    match key {
        SHRINKAGE => Some((ARENA, "false")),
        ARENA => Some((SHRINKAGE, "cpu:0")),
        _ => None,
    }
}
