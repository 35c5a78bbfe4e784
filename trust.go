package cordon

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/agent"
	"github.com/cordon/cordon/internal/feature/trust"
)

// Trust is a workspace's files that can make a tool run code, as they were at one moment.
// As JSON it is what `cordon trust --json` prints. Its text is safe to print.
type Trust struct {
	Workspace string      `json:"workspace"`
	Files     []TrustFile `json:"files"`
	// Hidden points out what an agent would read and a person would not see. It needs no approval.
	Hidden []HiddenText `json:"hidden"`

	store *trust.Store
	found []*trust.File
}

// TrustFile is one file that can make a tool run code.
type TrustFile struct {
	// Path starts at the workspace.
	Path string `json:"path"`
	// State is "approved", "changed" or "new".
	State  string `json:"state"`
	Reason string `json:"reason"`
	// SHA256 is the hash of the part that needs approval. It is empty for a link that leads to no file.
	SHA256 string `json:"sha256"`
	// Review is what a new file would run, or the diff of a changed one.
	Review string `json:"review,omitempty"`
}

// HiddenText is one place with invisible characters or an HTML comment.
type HiddenText struct {
	Path string `json:"path"`
	Line int    `json:"line"`
	What string `json:"what"`
}

func openTrust(options Options) (store *trust.Store, workspace string, err error) {
	host, err := config.CurrentHost(options.Dir)
	if err == nil {
		workspace, err = config.FindWorkspace(host, options.Workspace)
	}
	if err != nil {
		return nil, "", configError(err)
	}
	// A config that does not load has its own message, and lets no agent start.
	sources := config.Sources{Workspace: workspace, File: options.ConfigFile, Features: assemble.ConfigFeatures()}
	names, _ := sources.ProjectNames(host)
	return trust.Open(host, workspace, append(names, agent.ProjectNames()...)...), workspace, nil
}

// checkAgentFiles returns an error if the agent would take code from a file that is not approved.
func (c *Cmd) checkAgentFiles(loaded *config.Config) error {
	files, err := trust.Open(loaded.Host, loaded.Origin).For(loaded.Workspace).AgentFiles(c.agent.ProjectFiles())
	if err != nil {
		return startError(err)
	}
	block, found := unapproved(files)
	if !found {
		return nil
	}
	if c.worktree != nil {
		block.Hint = "that is how HEAD has it; commit the change, or " + block.Hint
	}
	refusal := supervisor.Block{Category: block.Category, What: block.What, Hint: block.Hint}
	c.block(refusal)
	return &runError{supervisor.Refused, &supervisor.Refusal{Block: refusal}}
}

// LoadTrust searches the workspace that Load would use. It runs nothing, and parses no policy.
func LoadTrust(options Options) (*Trust, error) {
	store, workspace, err := openTrust(options)
	if err != nil {
		return nil, err
	}
	found, hidden, err := store.Review()
	if err != nil {
		return nil, startError(err)
	}
	t := &Trust{
		Workspace: printable.Line(workspace), Files: []TrustFile{}, Hidden: []HiddenText{}, store: store, found: found,
	}
	for _, file := range found {
		shown := TrustFile{
			Path: printable.Line(file.Path), State: file.State(),
			Reason: printable.Line(file.Reason), SHA256: file.SHA256,
		}
		if file.Earlier != nil {
			shown.Review = store.Diff(file)
		} else if !file.Approved {
			shown.Review = file.Summary()
		}
		t.Files = append(t.Files, shown)
	}
	for _, place := range hidden {
		t.Hidden = append(t.Hidden, HiddenText{printable.Line(place.Path), place.Line, printable.Line(place.What)})
	}
	return t, nil
}

// Err returns a *BlockedError unless every file is approved.
func (t *Trust) Err() error {
	if block, found := unapproved(t.found); found {
		return &BlockedError{block}
	}
	return nil
}

func unapproved(files []*trust.File) (block Block, found bool) {
	pending := slices.DeleteFunc(slices.Clone(files), func(file *trust.File) bool { return file.Approved })
	if len(pending) == 0 {
		return block, false
	}
	what := printable.Line(pending[0].Path) + " is " + pending[0].State()
	if len(pending) > 1 {
		what += fmt.Sprintf(", and %d more are not approved", len(pending)-1)
	}
	return Block{"trust", what, "review it with `cordon trust`"}, true
}

// Approve records the content that was read, and not what the files hold by now. A
// Policy that is loaded afterwards takes the workspace's cordon.toml as trusted.
func (t *Trust) Approve() error {
	if layout.InsideSandbox() {
		return startError(errors.New("an approval inside a sandbox would count for nothing; " +
			"run `cordon trust` outside"))
	}
	if err := t.store.Approve(t.found); err != nil {
		return startError(err)
	}
	for i, file := range t.found {
		file.Approved = true
		file.Earlier = nil
		if i < len(t.Files) {
			t.Files[i].State = file.State()
			t.Files[i].Review = ""
		}
	}
	return nil
}

// ReadFile returns the very bytes that were hashed, so that a later change cannot slip in between
// the check and the use. It fails for a file that is not approved, is over 1 MiB, lies outside the workspace,
// or is approved only in part, as package.json and git's config are.
func (t *Trust) ReadFile(name string) ([]byte, error) {
	for _, file := range t.found {
		if file.Path == name && !file.Approved {
			block, _ := unapproved([]*trust.File{file})
			return nil, &BlockedError{block}
		}
		if file.Path == name && file.Content != nil && file.IsWhole() {
			return slices.Clone(file.Content), nil
		}
	}
	return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
}

// RevokeTrust forgets every approval for the workspace that Load would use.
func RevokeTrust(options Options) error {
	store, _, err := openTrust(options)
	if err != nil {
		return err
	}
	if err := store.Revoke(); err != nil {
		return startError(err)
	}
	return nil
}
