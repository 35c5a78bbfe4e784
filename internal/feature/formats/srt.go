package formats

import (
	"slices"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// srtKeys says what becomes of each key in the settings of srt, Anthropic's sandbox runtime.
var srtKeys = []foreignKey{
	{name: "$schema", treatment: irrelevant},
	{name: "network", treatment: section},
	{name: "network.allowedDomains", key: policy.Allow},
	{name: "network.deniedDomains", key: policy.Deny},
	{name: "network.deniedResolvedAddresses", key: policy.Deny},
	{name: "network.deniedDomainReasons", treatment: irrelevant},
	// Cordon's allowlist is always strict.
	{name: "network.strictAllowlist", treatment: irrelevant},
	// Ports are private to the sandbox, as in srt on Linux.
	{name: "network.allowLocalBinding", treatment: irrelevant},
	{name: "network.allowUnixSockets", key: policy.Sockets},
	{name: "network.allowAllUnixSockets", treatment: unsupportedGrant},
	{name: "network.allowMachLookup", treatment: unsupportedGrant},
	// These send all traffic through something that may filter it.
	{name: "network.httpProxyPort", treatment: unsupportedLimit},
	{name: "network.socksProxyPort", treatment: unsupportedLimit},
	{name: "network.mitmProxy", treatment: unsupportedLimit},
	{name: "network.parentProxy", treatment: unsupportedLimit},
	{name: "network.tlsTerminate", treatment: unsupportedLimit},
	{name: "network.filterRequest", treatment: unsupportedLimit},
	{name: "filesystem", treatment: section},
	{name: "filesystem.denyRead", key: policy.DenyRead},
	{name: "filesystem.allowRead", key: policy.Read},
	{name: "filesystem.allowWrite", key: policy.Write},
	{name: "filesystem.denyWrite", key: policy.DenyWrite},
	{name: "filesystem.allowGitConfig", treatment: unsupportedGrant},
	{name: "filesystem.disabled", treatment: unsupportedGrant},
	{name: "credentials", treatment: unsupportedLimit},
	{name: "mandatoryDenySearchDepth", treatment: unsupportedLimit},
	{name: "enableWeakerNestedSandbox", treatment: unsupportedGrant},
	{name: "enableWeakerNetworkIsolation", treatment: unsupportedGrant},
	{name: "allowAppleEvents", treatment: unsupportedGrant},
	{name: "git", treatment: unsupportedGrant},
	{name: "ignoreViolations", treatment: unsupportedGrant},
	{name: "allowPty", treatment: irrelevant}, // there is always a private pty
	// These locate srt's own helper programs.
	{name: "ripgrep", treatment: irrelevant},
	{name: "seccomp", treatment: irrelevant},
	{name: "bwrapPath", treatment: irrelevant},
	{name: "socatPath", treatment: irrelevant},
	{name: "javaAgentJarPath", treatment: irrelevant},
	{name: "windows", treatment: irrelevant},
}

func (r reader) srt(root *policy.Node) (*policy.File, error) {
	workspace := r.Base.Workspace
	r.Base.Workspace = r.Base.Dir // srt measures relative paths from the current directory
	file := r.NewFile()
	if err := r.translate(&file.Layer, srtKeys, "", root); err != nil {
		return nil, err
	}
	return file, r.srtFilesystem(&file.Layer, root, workspace)
}

// srtFilesystem gives layer srt's meaning of paths: everything is readable unless it is denied, a grant reopens
// a place within a denial, and only allowWrite is writable.
func (r reader) srtFilesystem(layer *policy.Layer, root *policy.Node, workspace string) error {
	layer.ReopenGrants()
	isWorkspaceWritable := slices.ContainsFunc(layer.Entries(), func(entry policy.Entry) bool {
		return entry.Key == policy.Write && entry.Path().Covers(workspace)
	})
	if listed := root.Get("filesystem", "allowWrite"); listed != nil && !isWorkspaceWritable {
		readOnly := policy.Entry{Key: policy.WorkspaceWritable, Text: "false", Origin: r.Origin(listed.Line)}
		if err := layer.Add(r.Base, readOnly); err != nil {
			return err
		}
	}
	return r.addDefault(layer, policy.Read, "/")
}
