//! `docs/reference/flags.md`, from the command line's definition.

use clap::{Arg, Command};

use crate::NOTE;

/// A flag that this many commands have is described only once.
const COMMON: usize = 3;

#[test]
fn the_reference_has_every_flag() {
    let mut undangle = undangle::cli::command();
    undangle.build();
    let commands = Vec::from_iter(undangle.get_subcommands().filter(|command| command.get_name() != "help"));
    let having = |line: &String| {
        Vec::from_iter(commands.iter().filter(|command| lines(command).contains(line)).map(|it| it.get_name()))
    };
    let (mut page, mut common) = (format!("# Commands and flags\n\n{NOTE}\n"), Vec::new());
    for command in &commands {
        page += &format!("\n## {}\n\n{}.\n\n", command.get_name(), command.get_about().unwrap());
        for line in lines(command) {
            let names = having(&line);
            if names.len() < COMMON {
                page += &format!("{line}\n");
            } else if names[0] == command.get_name() {
                common.push(format!("{line} ({})\n", names.join(", ")));
            }
        }
    }
    page += &format!("\n## Flags of several commands\n\n{}", common.concat());
    lab::assert_generated("docs/reference/flags.md", &page.replace("\n\n\n", "\n\n"));
}

#[test]
fn the_help_lists_every_command_under_a_task() {
    let mut undangle = undangle::cli::command();
    let help = undangle.render_help().to_string();
    for command in undangle.get_subcommands().map(Command::get_name).filter(|name| *name != "help") {
        assert!(help.contains(&format!("\n  {command} ")), "{command}");
    }
}

fn lines(command: &Command) -> Vec<String> {
    command.get_arguments().filter(|it| !it.is_hide_set() && it.get_id() != "help").map(line).collect()
}

fn line(argument: &Arg) -> String {
    let takes_a_value = argument.get_action().takes_values();
    let mut usage = Vec::new();
    usage.extend(argument.get_short().map(|short| format!("-{short},")));
    usage.extend(argument.get_long().map(|long| format!("--{long}")));
    usage.extend(argument.get_value_names().filter(|_| takes_a_value).map(|names| names[0].to_string()));
    let mut line = format!("- `{}`", usage.join(" "));
    if let Some(variable) = argument.get_env() {
        line += &format!(", `${}`", variable.display());
    }
    line += &format!(": {}.", argument.get_help().unwrap());
    let values = Vec::from_iter(argument.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())));
    if takes_a_value && !values.is_empty() && !argument.is_hide_possible_values_set() {
        line += &format!(" One of {}.", values.join(", "));
    }
    let default = Vec::from_iter(argument.get_default_values().iter().map(|it| it.to_string_lossy()));
    if takes_a_value && !default.is_empty() {
        line += &format!(" Default: `{}`.", default.join(","));
    }
    line
}
