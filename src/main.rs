//! The `fanwire` command.

/// Keeps allocations of one size together, so that a fan-out touches fewer pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    fanwire::run_command_line()
}
