//! Desktop notifications, through each system's own command. The text is only ever an argument or a variable.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use crate::{
    mail::text::{clip, visible, visible_line},
    process::child,
};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Whether it is plain, before any notification is tried, that this session has no desktop.
pub fn is_absent() -> bool {
    let signs = ["DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"];
    cfg!(target_os = "linux") && signs.iter().all(|name| std::env::var_os(name).is_none())
}

/// Gives the cause if no notification could be raised.
pub fn notify(title: &str, text: &str) -> Result<(), String> {
    let title = format!("agent-mail: {}", visible_line(&clip(title)));
    let mut command = command(&title, visible(&clip(text)).trim());
    let program = command.get_program().to_string_lossy().into_owned();
    match child::run(
        command.stdout(Stdio::null()).stderr(Stdio::null()),
        String::new(),
        TIMEOUT,
    ) {
        Ok(Some(status)) if status.success() => Ok(()),
        Ok(Some(status)) => Err(format!("{program} ended with {status}")),
        Ok(None) => Err(format!("{program} did not answer")),
        Err(error) => Err(format!("cannot run {program}: {error}")),
    }
}

fn command(title: &str, text: &str) -> Command {
    let mut command;
    if cfg!(target_os = "macos") {
        command = Command::new("osascript");
        let script = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";
        command.args(["-e", script, title, text]);
    } else if cfg!(windows) {
        command = Command::new("powershell");
        let script = "Add-Type -AssemblyName System.Windows.Forms; $icon = New-Object System.Windows.Forms.NotifyIcon; \
                      $icon.Icon = [System.Drawing.SystemIcons]::Information; $icon.Visible = $true; \
                      $icon.ShowBalloonTip(5000, $env:AGENT_MAIL_TITLE, $env:AGENT_MAIL_TEXT + ' ', 'None'); Start-Sleep 5; $icon.Dispose()";
        command.args(["-NoProfile", "-NonInteractive", "-Command", script]);
        command
            .env("AGENT_MAIL_TITLE", title)
            .env("AGENT_MAIL_TEXT", text);
    } else {
        command = Command::new("notify-send");
        // The desktop reads the text as markup, and notify-send first expands the backslash escapes in it.
        let text = text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('\\', "\\\\");
        command.args([
            "--app-name=agent-mail",
            "--",
            &title.replace(['&', '<', '>'], "?"),
            &text,
        ]);
    }
    command
}
