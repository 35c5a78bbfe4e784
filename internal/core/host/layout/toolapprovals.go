package layout

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Some tools keep a record of each project in the home. A command gets only those of its own workspace.

// copyJJConfigs copies what `jj config set --repo` and `--workspace` have set, such as the email for this project.
func (p *planner) copyJJConfigs() {
	if repo := p.jjRepo(); repo != "" && p.isVisible(repo) {
		p.copyJJConfig("$CONFIG/jj/repos", repo, "config-id")
	}
	p.copyJJConfig("$CONFIG/jj/workspaces", p.Workspace+"/.jj", "workspace-config-id")
}

// copyJJConfig copies the config that a file in the folder owner names. A command can change that file, so the config's
// metadata must name the owner in return. It is a protocol buffer with the path in field 1.
func (p *planner) copyJJConfig(usual, owner, idFile string) {
	const pathTag, longestID = 1<<3 | 2, 64
	id, _ := hostfs.ReadBeneath(owner, idFile, longestID)
	if _, err := hex.DecodeString(string(id)); err != nil || len(id) == 0 {
		return
	}
	usual += "/" + string(id)
	metadata, _ := p.readUsersFile(p.onHostFor(usual + "/metadata.binpb"))
	field := append(binary.AppendUvarint([]byte{pathTag}, uint64(len(owner))), owner...)
	if bytes.HasPrefix(metadata, field) {
		p.home.add(home.Item{Kind: home.Setting, Name: usualName(usual + "/metadata.binpb"), Content: string(field)})
		p.copySetting(p.onHostFor(usual+"/config.toml"), usualName(usual+"/config.toml"), paths.TOMLFormat)
	}
}

// copyDirenvApprovals has direnv allow the workspace's files that it allows on the host. An approval is a file that
// holds a path, and is named after a digest of that path and the content.
func (p *planner) copyDirenvApprovals() {
	const usual, mostApprovals = "$DATA/direnv/allow", 5000
	dir := p.onHostFor(usual)
	approvals, _, _ := hostfs.List(dir, mostApprovals)
	for _, approval := range approvals {
		text, _ := p.readUsersFile(dir + "/" + approval.Name())
		file := string(bytes.TrimSuffix(text, []byte("\n")))
		place := p.fs.Resolve(file)
		if !path.IsAbs(file) || !paths.Within(place.Path, p.Workspace) {
			continue
		}
		name := approval.Name()
		// A command sees a file with secrets as a copy, which has another digest.
		if masked := p.findings.byPath[place.Path]; masked != nil {
			content, _ := readReal(place.Path, paths.MaxCredentialFile)
			if name != direnvDigest(file, content) {
				continue
			}
			// The real file's digest would let a command test guesses at the secrets.
			name = direnvDigest(file, masked.shown)
		}
		p.home.add(home.Item{Kind: home.Setting, Name: usualName(usual) + "/" + name, Content: string(text)})
	}
}

func direnvDigest(file string, content []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(slices.Concat([]byte(file+"\n"), content)))
}
