package agent

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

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
