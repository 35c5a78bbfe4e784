package link

// GuardSpec is what the write guard needs to know.
type GuardSpec struct {
	Rules    []Rule
	Commands Commands
	// Run names the run's record, or is "" if there is nowhere to keep one. In a Spawn, it names the command's record.
	Run string
	// Writes is set if the guard judges writes. Without it, the guard serves only calls on sockets.
	Writes bool
	// Explain is set if reads that fail are to be reported too.
	Explain bool
	Saves   Saves
	// Mounted lists writable folders. For each, Exec carries a descriptor on the host's own mount, because the hard
	// links that save old contents cannot cross mounts.
	Mounted []string
	// AsksForRecords is set if the guard can be given no descriptor on the records folder, and is to send Ask messages.
	// Run is then "", and the supervisor fills it in.
	AsksForRecords bool
	// Warm is set if the sandbox is to run many commands.
	Warm bool
}

// Saves says which files the guard saves for undo before it changes them. The values are spelled as in a run's record.
type Saves string

// The values of Saves.
const (
	SavesNothing Saves = ""
	// SavesMost leaves out dependency and build folders, and large files that are rewritten in place.
	SavesMost Saves = "most"
	SavesAll  Saves = "all"
)
