package policy

import (
	"fmt"
	"slices"
	"strings"
)

// treatment is what becomes of a key in another tool's file.
type treatment uint8

const (
	translated treatment = iota
	section              // a table of further keys
	immaterial           // neither grants nor restricts anything here
	lostGrant            // a warning
	lostLimit            // an error
)

type foreignKey struct {
	name      string
	treatment treatment
	key       Key
}

var srtKeys = []foreignKey{
	{name: "$schema", treatment: immaterial},
	{name: "network", treatment: section},
	{name: "network.allowedDomains", key: Allow},
	{name: "network.deniedDomains", key: Deny},
	{name: "network.deniedResolvedAddresses", key: Deny},
	{name: "network.deniedDomainReasons", treatment: immaterial},
	{name: "network.strictAllowlist", treatment: immaterial},   // the allowlist is always strict
	{name: "network.allowLocalBinding", treatment: immaterial}, // ports are private to the sandbox, as in srt on Linux
	{name: "network.allowUnixSockets", key: Sockets},
	{name: "network.allowAllUnixSockets", treatment: lostGrant},
	{name: "network.allowMachLookup", treatment: lostGrant},
	// These send all traffic through something that may filter it.
	{name: "network.httpProxyPort", treatment: lostLimit},
	{name: "network.socksProxyPort", treatment: lostLimit},
	{name: "network.mitmProxy", treatment: lostLimit},
	{name: "network.parentProxy", treatment: lostLimit},
	{name: "network.tlsTerminate", treatment: lostLimit},
	{name: "network.filterRequest", treatment: lostLimit},
	{name: "filesystem", treatment: section},
	{name: "filesystem.denyRead", key: DenyRead},
	{name: "filesystem.allowRead", key: Read},
	{name: "filesystem.allowWrite", key: Write},
	{name: "filesystem.denyWrite", key: DenyWrite},
	{name: "filesystem.allowGitConfig", treatment: lostGrant},
	{name: "filesystem.disabled", treatment: lostGrant},
	{name: "credentials", treatment: lostLimit},
	{name: "mandatoryDenySearchDepth", treatment: lostLimit},
	{name: "enableWeakerNestedSandbox", treatment: lostGrant},
	{name: "enableWeakerNetworkIsolation", treatment: lostGrant},
	{name: "allowAppleEvents", treatment: lostGrant},
	{name: "git", treatment: lostGrant},
	{name: "ignoreViolations", treatment: lostGrant},
	{name: "allowPty", treatment: immaterial}, // there is always a private pty
	// These locate srt's own helper programs.
	{name: "ripgrep", treatment: immaterial},
	{name: "seccomp", treatment: immaterial},
	{name: "bwrapPath", treatment: immaterial},
	{name: "socatPath", treatment: immaterial},
	{name: "javaAgentJarPath", treatment: immaterial},
	{name: "windows", treatment: immaterial},
}

func (r reader) srt(root *node) (*File, error) {
	workspace := r.base.Workspace
	r.base.Workspace = r.base.Dir
	file := r.newFile()
	if err := r.foreign(&file.Layer, srtKeys, "", root); err != nil {
		return nil, err
	}
	return file, r.srtFilesystem(&file.Layer, root, workspace)
}

// foreign translates a table of another tool's keys.
func (r reader) foreign(layer *Layer, keys []foreignKey, prefix string, table *node) error {
	return r.members(strings.TrimSuffix(prefix, "."), table, func(n *node) error {
		name := prefix + n.name
		i := slices.IndexFunc(keys, func(k foreignKey) bool { return k.name == name })
		if i < 0 {
			var known []string
			for _, key := range keys {
				known = append(known, key.name)
			}
			return r.unknown(n, name, known)
		}
		switch key := keys[i]; {
		case key.treatment == section:
			return r.foreign(layer, keys, name+".", n)
		case key.treatment == translated:
			if key.key == Allow {
				openAllPorts(n)
			}
			return r.values(layer, key.key, name, n)
		case key.treatment == immaterial || asksNothing(n):
		case key.treatment == lostLimit:
			return r.errorf(n.line, "Cordon cannot enforce %s, and will not run with less than the file asks for; remove the key to go without it", name)
		default:
			layer.warnings = append(layer.warnings, fmt.Sprintf("%s: Cordon does not grant %s; the key has no effect", r.origin(n.line), name))
		}
		return nil
	})
}

// asksNothing reports whether n is false, null or empty.
func asksNothing(n *node) bool {
	if n.kind == listKind || n.kind == tableKind {
		return len(n.children) == 0
	}
	return n.kind == otherKind || (n.kind == boolKind && n.text == "false")
}

// openAllPorts respells domains: to srt, one with no port means every port.
func openAllPorts(domains *node) {
	for _, domain := range domains.children {
		if _, _, hasPort := splitPort(domain.text); !hasPort {
			domain.text += ":*"
		}
	}
}

// srtFilesystem gives layer srt's reading of paths: all is readable unless
// denied, a grant reopens a place within a denial, and only allowWrite is writable.
func (r reader) srtFilesystem(layer *Layer, root *node, workspace string) error {
	var reopened []Path
	writable := false
	for _, entry := range layer.entries {
		if entry.Key == Read || entry.Key == Write {
			reopened = append(reopened, entry.Path())
			writable = writable || (entry.Key == Write && entry.Path().Covers(workspace))
		}
	}
	for i, entry := range layer.entries {
		if entry.Key == DenyRead {
			denied := entry.Path()
			denied.except = &reopened
			layer.entries[i].value = denied
		}
	}
	if listed := root.get("filesystem", "allowWrite"); listed != nil && !writable {
		if err := layer.add(r.base, Entry{Key: WorkspaceWritable, Text: "false", Origin: r.origin(listed.line)}); err != nil {
			return err
		}
	}
	return layer.add(r.base, Entry{Key: Read, Text: "/", Origin: r.file + " (the format's default)"})
}
