package policy

// Key identifies a setting.
type Key uint8

// The settings, in the order that they are shown.
const (
	Backend Key = iota
	Mode
	Fallback
	Undo
	GPU
	Read
	Write
	DenyRead
	DenyWrite
	Unprotect
	WorkspaceWritable
	Home
	TmpExec
	Guard
	Map
	Offline
	Allow
	Deny
	Private
	Resolve
	HostPorts
	Publish
	Sockets
	CAFiles
	Rules
	EnvPass
	EnvSet
	Memory
	CPUs
	Pids
	NoFile
	TmpSize
	Timeout
	CommandsDeny
	CommandsAllow
	CommandsOutside
	CommandsPermit
	Credentials
	UseCredentials
	Cooldown
	CooldownExempt
	CooldownRegistries
	Tools
	ImageBase
	ImageFloatingBase
	ImageDebian
	ImageNPM
	ImagePyPI
	ImagePackages
	PodmanImage
	PodmanRuntime
	PodmanInit
	MicroVMDriver
	KubernetesImage
	KubernetesContext
	KubernetesNamespace
	KubernetesRuntimeClass
	KubernetesInit
	KubernetesPool
	KubernetesIdle
	KubernetesStartTimeout
	KubernetesLifetime
	numKeys
)

// shape is how a key's value is written.
type shape uint8

const (
	single shape = iota
	list
	table // NAME = value
)

// class says how a key's values from several layers merge.
type class uint8

const (
	toggle    class = iota // its values are ordered by safety; an untrusted layer can only pick a safer one
	denial                 // every layer adds to it
	grant                  // only a trusted layer adds to it
	allowlist              // a trusted layer replaces it; an untrusted layer's list applies as well
	maximum                // an untrusted layer can only lower it
	minimum                // an untrusted layer can only raise it
	ranked                 // the backend; an untrusted layer can only pick a stronger one
)

// valueParser checks one value, and returns its parsed form. name is the member's name if the key is a table.
// Each key has its own type of result, which only the methods of Entry and Policy unwrap.
type valueParser func(base Base, name, text string) (any, error)

// spec describes one key.
type spec struct {
	name      string
	shape     shape
	class     class
	kinds     Kind // what a file may write for one value
	parse     valueParser
	safety    []string // a toggle's values, least safe first
	byDefault string   // the default value, if there is one
}

// numeric is for a quantity, which a file may write with or without quotes.
const numeric = NumberKind | StringKind

var (
	trueIsSafer  = []string{"false", "true"}
	falseIsSafer = []string{"true", "false"}
)

var specs = [numKeys]spec{
	Backend:  {name: "backend", class: ranked, kinds: StringKind, parse: parseBackend, byDefault: Auto},
	Mode:     {name: "mode", kinds: StringKind, safety: []string{"disabled", "enabled"}, byDefault: "enabled"},
	Fallback: {name: "fallback", kinds: BoolKind, safety: falseIsSafer, byDefault: "false"},
	Undo:     {name: "undo", kinds: BoolKind, safety: trueIsSafer, byDefault: "true"},
	GPU:      {name: "gpu", kinds: BoolKind, safety: falseIsSafer, byDefault: "false"},

	Read:      {name: "filesystem.read", shape: list, class: grant, kinds: StringKind, parse: parsePath},
	Write:     {name: "filesystem.write", shape: list, class: grant, kinds: StringKind, parse: parsePath},
	DenyRead:  {name: "filesystem.deny_read", shape: list, class: denial, kinds: StringKind, parse: parsePath},
	DenyWrite: {name: "filesystem.deny_write", shape: list, class: denial, kinds: StringKind, parse: parsePath},
	Unprotect: {name: "filesystem.unprotect", shape: list, class: grant, kinds: StringKind, parse: parsePath},
	WorkspaceWritable: {
		name:  "filesystem.workspace_writable",
		kinds: BoolKind, safety: falseIsSafer, byDefault: "true",
	},
	Home: {
		name:  "filesystem.home",
		kinds: StringKind, safety: []string{"workspace", "private", "ephemeral"}, byDefault: "private",
	},
	TmpExec: {name: "filesystem.tmp_exec", kinds: BoolKind, safety: falseIsSafer, byDefault: "true"},
	Guard:   {name: "filesystem.guard", kinds: BoolKind, safety: trueIsSafer, byDefault: "true"},
	Map:     {name: "filesystem.map", shape: table, class: grant, kinds: StringKind, parse: parseMap},

	Offline:   {name: "network.offline", kinds: BoolKind, safety: trueIsSafer, byDefault: "false"},
	Allow:     {name: "network.allow", shape: list, class: grant, kinds: StringKind, parse: parseAllow},
	Deny:      {name: "network.deny", shape: list, class: denial, kinds: StringKind, parse: parseDeny},
	Private:   {name: "network.private", shape: list, class: grant, kinds: StringKind, parse: parseRange},
	Resolve:   {name: "network.resolve", shape: table, class: grant, kinds: StringKind, parse: parseResolve},
	HostPorts: {name: "network.host_ports", shape: list, class: grant, kinds: numeric, parse: parsePortValue},
	Publish:   {name: "network.publish", shape: list, class: grant, kinds: numeric, parse: parsePortValue},
	Sockets:   {name: "network.sockets", shape: list, class: grant, kinds: StringKind, parse: parsePath},
	CAFiles:   {name: "network.ca_files", shape: list, class: grant, kinds: StringKind, parse: parsePath},
	Rules:     {name: "network.rules", shape: table, class: allowlist, kinds: StringKind, parse: parseRule},

	EnvPass: {name: "env.pass", shape: list, class: grant, kinds: StringKind, parse: parseEnvName},
	EnvSet: {
		name:  "env.set",
		shape: table, class: grant, kinds: numeric | BoolKind, parse: parseEnvValue,
	},

	Memory:  {name: "limits.memory", class: maximum, kinds: numeric, parse: parseSize},
	CPUs:    {name: "limits.cpus", class: maximum, kinds: numeric, parse: parseCPUs},
	Pids:    {name: "limits.pids", class: maximum, kinds: numeric, parse: parseCount},
	NoFile:  {name: "limits.nofile", class: maximum, kinds: numeric, parse: parseCount},
	TmpSize: {name: "limits.tmp_size", class: maximum, kinds: numeric, parse: parseSize},
	Timeout: {name: "limits.timeout", class: maximum, kinds: numeric, parse: parseDuration},

	CommandsDeny:    {name: "commands.deny", shape: list, class: denial, kinds: StringKind, parse: parseCommandOrSet},
	CommandsAllow:   {name: "commands.allow", shape: list, class: allowlist, kinds: StringKind, parse: parseCommand},
	CommandsOutside: {name: "commands.outside", shape: list, class: grant, kinds: StringKind, parse: parseOutside},
	CommandsPermit:  {name: "commands.permit", shape: list, class: grant, kinds: StringKind, parse: parsePermit},

	Credentials: {
		name:  "credentials",
		shape: table, class: grant, kinds: StringKind, parse: parseCredentialSwitch,
	},
	UseCredentials: {name: "use_credentials", shape: list, class: grant, kinds: StringKind, parse: parseCredentialName},
	Cooldown:       {name: "cooldown.days", class: minimum, kinds: numeric, parse: parseDays},
	CooldownExempt: {name: "cooldown.exempt", shape: list, class: grant, kinds: StringKind, parse: parseExemption},
	CooldownRegistries: {
		name:  "cooldown.registries",
		shape: table, class: grant, kinds: StringKind, parse: parseRegistry,
	},
	Tools: {name: "tools", shape: list, class: allowlist, kinds: StringKind, parse: parseTool},

	ImageBase:         {name: "image.base", class: grant, kinds: StringKind, parse: parseBase},
	ImageFloatingBase: {name: "image.floating_base", kinds: BoolKind, safety: falseIsSafer, byDefault: "false"},
	ImageDebian:       {name: "image.debian", shape: list, class: grant, kinds: StringKind, parse: parseArchive},
	ImageNPM:          {name: "image.npm", class: grant, kinds: StringKind, parse: parseMirror},
	ImagePyPI:         {name: "image.pypi", class: grant, kinds: StringKind, parse: parseMirror},
	ImagePackages: {
		name:  "image.packages",
		shape: list, class: grant, kinds: StringKind, parse: parseDebianPackage,
	},

	PodmanImage:   {name: "podman.image", class: grant, kinds: StringKind, parse: parseImage},
	PodmanRuntime: {name: "podman.runtime", class: grant, kinds: StringKind, parse: oneOf("crun", "runc", "runsc")},
	PodmanInit:    {name: "podman.init", class: grant, kinds: StringKind, parse: parseFile},

	MicroVMDriver: {
		name:  "microvm.driver",
		class: grant, kinds: StringKind, parse: oneOf("qemu", "qemu-emulated", "firecracker"),
	},

	KubernetesImage:        {name: "kubernetes.image", class: grant, kinds: StringKind, parse: parseImage},
	KubernetesContext:      {name: "kubernetes.context", class: grant, kinds: StringKind, parse: parseContext},
	KubernetesNamespace:    {name: "kubernetes.namespace", class: grant, kinds: StringKind, parse: parseObjectName},
	KubernetesRuntimeClass: {name: "kubernetes.runtime_class", class: grant, kinds: StringKind, parse: parseObjectName},
	KubernetesInit:         {name: "kubernetes.init", class: grant, kinds: StringKind, parse: parseFile},
	KubernetesPool:         {name: "kubernetes.pool", class: grant, kinds: numeric, parse: parsePoolSize},
	KubernetesIdle:         {name: "kubernetes.idle", class: grant, kinds: numeric, parse: parseDuration},
	KubernetesStartTimeout: {name: "kubernetes.start_timeout", class: grant, kinds: numeric, parse: parseDuration},
	KubernetesLifetime:     {name: "kubernetes.lifetime", class: grant, kinds: numeric, parse: parseDuration},
}

// String returns the key's dotted name, as in a config file.
func (k Key) String() string { return specs[k].name }

// Grants reports whether the key can only widen access.
func (k Key) Grants() bool { return specs[k].class == grant }

// IsForBackend reports whether the key belongs to one backend's table, such as [podman].
func (k Key) IsForBackend() bool { return k >= PodmanImage }

// IsLimit reports whether the key is in the limits table.
func (k Key) IsLimit() bool { return specs[k].class == maximum }

func keyNamed(name string) (Key, bool) {
	for key := range numKeys {
		if specs[key].name == name {
			return key, true
		}
	}
	return 0, false
}

func keyNames() []string {
	names := make([]string, numKeys)
	for key := range numKeys {
		names[key] = specs[key].name
	}
	return names
}
