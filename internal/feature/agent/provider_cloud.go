package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/agent/provider"
	"github.com/cordon/cordon/internal/feature/cloud"
	"github.com/cordon/cordon/internal/feature/program"
)

func (l *Launch) cloudHost(getenv func(string) string) cloud.Host {
	return cloud.Host{Getenv: getenv, Home: l.own.Host.Home, ReadFile: l.readSafe, Run: l.runOnHost}
}

func (p *chosenProvider) getenv(name string) string { return p.variables[name] }

// cloudAccount gives a profile its names {account.region} and {account.project}. A file that cannot be read is
// reported when the account is used.
func (l *Launch) cloudAccount(kind, profile string, getenv func(string) string) map[string]string {
	if kind == provider.AWS {
		settings, _ := l.cloudHost(getenv).AWSProfile(profile)
		return map[string]string{"region": settings["region"]}
	}
	account, _ := l.cloudHost(getenv).GoogleAccount()
	if account.Project != "" {
		return map[string]string{"project": account.Project}
	}
	return map[string]string{"project": account.QuotaProject}
}

func (l *Launch) lendAWS(p provider.Provider) error {
	account := cloud.NewAWS(l.cloudHost(l.provider.getenv), p.Profile, p.Regions, p.Command.Argv)
	l.checkAtStart(p, account.Check)
	l.giveCloudFile("AWS_SHARED_CREDENTIALS_FILE", "aws-credentials", account.CredentialsFile())
	id := config.Key{Placeholder: account.ID}
	id.Name, id.Env = "AWS_ACCESS_KEY_ID", []string{"AWS_ACCESS_KEY_ID"}
	l.addKey(id)
	for name, shown := range map[string]string{
		"AWS_ACCESS_KEY_ID": account.ID, "AWS_SECRET_ACCESS_KEY": account.Secret, "AWS_SESSION_TOKEN": account.Secret,
	} {
		if value := l.provider.getenv(name); value != "" {
			l.provider.rewrites[value] = shown
		}
	}
	key := account.Key()
	key.Name, key.Env = "of your AWS account", []string{"AWS_SECRET_ACCESS_KEY"}
	return l.addCloudKey(p, key)
}

func (l *Launch) lendGoogle(p provider.Provider) error {
	host := l.cloudHost(l.provider.getenv)
	file, err := host.GoogleAccount()
	if err != nil {
		return err
	}
	account := cloud.NewGoogle(host, file)
	l.checkAtStart(p, account.Check)
	l.giveCloudFile("GOOGLE_APPLICATION_CREDENTIALS", "google-credentials.json", account.CredentialsFile())
	l.set(policy.EnvSet, "METADATA_SERVER_DETECTION=none")
	l.addKey(account.TokenKey())
	key := account.Key()
	key.Name = "of your Google account"
	return l.addCloudKey(p, key)
}

// addCloudKey refuses a profile that would open the whole of an account.
func (l *Launch) addCloudKey(p provider.Provider, key config.Key) error {
	if slices.ContainsFunc(p.Sites, func(site provider.Site) bool { return len(site.Rules) == 0 }) {
		return errors.New("a provider with a cloud's account needs requests in its profile")
	}
	return l.addProviderKey(p, key)
}

// giveCloudFile gives the sandbox a file of placeholders, which a variable names in place of the user's.
func (l *Launch) giveCloudFile(variable, name, text string) {
	name = path.Join(link.OwnDir, "cloud", name)
	l.extras.Files[name] = text
	l.set(policy.EnvSet, variable+"="+name)
	if own := l.provider.getenv(variable); own != "" {
		l.provider.rewrites[own] = name
	}
}

// readSafe reads a file that says where the user's keys go, or which commands get them.
func (l *Launch) readSafe(name string) ([]byte, error) {
	if rest, isInHome := strings.CutPrefix(name, "~/"); isInHome {
		name = path.Join(l.own.Host.Home, rest)
	}
	if !program.NewFinder(l.own).IsSafe(name) && hostfs.Resolve(name).Exists {
		return nil, fmt.Errorf("a sandbox could have written %s; use a whole path outside the workspace",
			printable.Line(name))
	}
	return hostfs.ReadFile(name, maxStateFile)
}

// runOnHost runs a command of the user's that prints a secret. Its errors quote none of its output.
func (l *Launch) runOnHost(argv []string, env ...string) ([]byte, error) {
	finder := program.NewFinder(l.own)
	found, err := finder.Find(argv[0])
	if errors.Is(err, program.ErrAbsent) {
		return nil, fmt.Errorf("%w; install it, or set a key", err)
	} else if err != nil {
		return nil, err
	}
	home := l.own.Host.Home
	inHome := strings.NewReplacer("~/", home+"/", "$HOME/", home+"/", "${HOME}/", home+"/", `"`, "", "'", "")
	for word := range strings.FieldsSeq(inHome.Replace(strings.Join(argv[1:], " "))) {
		if word = strings.Trim(word, ";|&()<"); path.IsAbs(word) && !finder.IsSafe(word) {
			return nil, fmt.Errorf("it uses %s, which a sandbox can change; keep that outside the workspace",
				printable.Line(word))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, found, argv[1:]...) //nolint:forbidigo // Find has judged the program
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	cmd.Env = slices.Clone(program.SafeHost(l.own).Environ)
	// The agent's settings may choose an account, but nothing that decides which code runs.
	for _, name := range slices.Sorted(maps.Keys(l.provider.variables)) {
		if slices.Contains(accountVariables, name) {
			cmd.Env = append(cmd.Env, name+"="+l.provider.variables[name])
		}
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		cmd.Env = slices.DeleteFunc(cmd.Env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
		if value != "" {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	var out bytes.Buffer
	cmd.Stdout = &out
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, fmt.Errorf("%s failed (%w); try it outside Cordon, where you may need to log in",
			path.Base(found), err)
	}
	return out.Bytes(), nil
}

var accountVariables = []string{
	"AWS_PROFILE", "AWS_REGION", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS",
	"CLOUDSDK_CONFIG",
}
