package credentials

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/program"
	"github.com/cordon/cordon/internal/feature/secret"
)

// github is the credential that can take its value from the login of gh, GitHub's own program.
const github = "github"

// ghLogin is what gh's hosts.yml has for one host. Token is empty if it is in the keyring.
type ghLogin struct {
	Token string `yaml:"oauth_token"`
	User  string `yaml:"user"`
}

func ghHostsFile(host config.Host) string {
	if dir, _ := host.Getenv("GH_CONFIG_DIR"); dir != "" {
		return host.Abs(dir) + "/hosts.yml"
	}
	return host.XDG("CONFIG", "gh/hosts.yml")
}

// ghHost returns the name by which gh knows a credential's host, or "" if gh has no say in the credential.
func ghHost(c policy.Credential) string {
	if base, found := c.Base(); found && c.Name == github {
		return strings.TrimPrefix(strings.TrimSuffix(base.String(), ":443"), "api.")
	}
	return ""
}

func readGHLogin(host config.Host, c policy.Credential) (login ghLogin) {
	const largest = 1 << 20
	if ghHost(c) == "" {
		return login
	}
	var logins map[string]ghLogin
	data, _ := hostfs.ReadFile(ghHostsFile(host), largest)
	_ = yaml.Unmarshal(data, &logins) // gh itself then has no login
	return logins[ghHost(c)]
}

// ghToken returns the token that gh would use, or "". Settings that a command may have written give none, as a token
// of its choosing would send the workspace to another account.
func ghToken(cfg *config.Config, c policy.Credential) string {
	name := ghHost(c)
	if name == "" || !program.NewFinder(cfg).IsSafe(ghHostsFile(cfg.Host)) {
		return ""
	}
	login := readGHLogin(cfg.Host, c)
	if login.Token != "" {
		return login.Token
	}
	if login.User != "" {
		// This is far quicker than starting gh.
		if token, err := secret.FromKeyring("gh:"+name, login.User); err == nil {
			return token
		}
	}
	return askGH(cfg, name)
}

// quietGH switches off gh's telemetry, unless the policy has that variable. It would end some runs with a block.
func (v *Vault) quietGH() {
	const name = "GH_TELEMETRY"
	p := v.Config.Policy
	isIt := func(entry policy.Entry) bool { return entry.Name == name || entry.Text == name }
	if !slices.ContainsFunc(slices.Concat(p.Entries(policy.EnvSet), p.Entries(policy.EnvPass)), isIt) {
		v.Inside.Env[name] = "false"
	}
}

func askGH(c *config.Config, name string) string {
	finder := program.NewFinder(c)
	gh, err := finder.Find("gh")
	if err != nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // the keyring may ask for a password
	defer cancel()
	cmd := exec.CommandContext(ctx, gh, "auth", "token", "--hostname", name) //nolint:forbidigo // Find has judged it
	cmd.Dir = "/"
	cmd.WaitDelay = time.Second
	cmd.Env = append(slices.Clone(c.Host.Environ),
		"PATH="+strings.Join(finder.Dirs(), ":"), "GH_NO_UPDATE_NOTIFIER=1", "GH_TELEMETRY=false")
	output, err := cmd.Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(output))
}
