package link

// Confine goes to an init on macOS ahead of Build. Command.Argv is sandbox-exec with its profile, and Text is
// Cordon's own program. Before it comes a Listening for each of the gateway's sockets, which init hands back.
const Confine Kind = 31
