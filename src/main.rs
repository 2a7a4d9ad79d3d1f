//! The `fanwire` command.

fn main() -> std::process::ExitCode {
    fanwire::run_command_line()
}
