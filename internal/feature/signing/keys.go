package signing

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/signing/gitprogram"
)

// setup is one way in which the user signs.
type setup struct {
	format string
	// key is "" if git is to choose.
	key string
	// programs has gpg.FORMAT.program by format.
	programs   map[string]gitconfig.Sourced
	keyCommand string
	isInUse    bool
}

// usersConfig has what the user has configured, without what a command could have.
type usersConfig struct {
	// setups has those of the workspace's repository on this branch or another, and of any other repository.
	setups        []setup
	names, emails []string
}

func (s *signer) readConfig() (c usersConfig) {
	given := s.options.Signing
	all := slices.Concat(given.User, given.Repository)
	memory := journal.NewMemory(s.options.Config.RecordsDir())
	trusted := func(holds func(string) bool, files []*gitconfig.File) []gitconfig.Sourced {
		return slices.DeleteFunc(gitconfig.Flatten(holds, files...), func(setting gitconfig.Sourced) bool {
			matters := setting.IsAboutSigning() || setting.IsCommitter()
			return !matters || s.mayBeChosen(setting, memory)
		})
	}
	for _, settings := range [][]gitconfig.Sourced{
		trusted(given.Place.Holds, all), trusted(given.Place.MayHold, all),
		trusted(given.Place.Holds, given.User), trusted(gitconfig.Never, given.User),
	} {
		c.setups = append(c.setups, s.setupOf(settings))
	}
	for _, setting := range trusted(given.Place.MayHold, all) {
		if setting.Name() == "name" {
			c.names = append(c.names, withoutCrud(setting.Value))
		} else if setting.Name() == "email" {
			c.emails = append(c.emails, withoutCrud(setting.Value))
		}
	}
	if name, _ := s.options.Config.Host.Getenv("GIT_COMMITTER_NAME"); name != "" {
		c.names = append(c.names, withoutCrud(name))
	}
	for _, variable := range []string{"GIT_COMMITTER_EMAIL", "EMAIL"} {
		if email, _ := s.options.Config.Host.Getenv(variable); email != "" {
			c.emails = append(c.emails, withoutCrud(email))
		}
	}
	return c
}

// withoutCrud drops the characters that git drops from a name or an address. Which they are depends on its version.
func withoutCrud(text string) string {
	return strings.Trim(strings.NewReplacer("<", "", ">", "", "\n", "").Replace(text), " \t.,:;\"\\'")
}

// mayBeChosen reports whether a command or a repository could have written a setting. A command cannot write a key or a
// format without a review, unless the policy lifts the file's protection.
func (s *signer) mayBeChosen(setting gitconfig.Sourced, memory *journal.Memory) bool {
	if s.isUsersOwn(setting) {
		return false
	}
	if s.isShipped(setting) {
		return !setting.AsksToSign() && setting.Key != "gpg.format"
	}
	file := hostfs.Resolve(setting.File).Path
	isUnprotected := slices.ContainsFunc(s.options.Config.Policy.Entries(policy.Unprotect), func(e policy.Entry) bool {
		return e.Path().Covers(file)
	})
	if isUnprotected || !setting.RunsNothing() {
		return isUnprotected
	}
	gitDir := path.Dir(file)
	return memory.Has(setting.ChosenFact(gitDir)) || protect.New(nil, s.options.Config.RecordsDir()).IsMade(gitDir)
}

func (s *signer) isRepositorys(setting gitconfig.Sourced) bool {
	return slices.Contains(gitconfig.Flatten(gitconfig.Always, s.options.Signing.Repository...), setting)
}

func (s *signer) isUsersOwn(setting gitconfig.Sourced) bool {
	return !s.isRepositorys(setting) && (setting.File == "" || s.finder.IsSafe(setting.File))
}

// isShipped reports whether the repository's config has included a setting from a file that a checkout can write.
func (s *signer) isShipped(setting gitconfig.Sourced) bool {
	gitDir := gitrepo.CommonDir(s.options.Signing.Place.GitDir)
	isInGitDir := paths.Within(hostfs.Resolve(setting.File).Path, gitDir)
	return s.isRepositorys(setting) && !isInGitDir && !s.finder.IsSafe(setting.File)
}

func (s *signer) setupOf(settings []gitconfig.Sourced) setup {
	result := setup{format: gitprogram.OpenPGP, programs: map[string]gitconfig.Sourced{}}
	for _, setting := range settings {
		switch _, format := setting.Split(); {
		case setting.Key == "gpg.format":
			result.format = setting.Value
		case setting.Key == "user.signingkey":
			result.key = setting.Value
		case setting.Name() == "program":
			result.programs[cmp.Or(format, gitprogram.OpenPGP)] = setting
		case setting.Name() == "defaultkeycommand" && s.isUsersOwn(setting):
			result.keyCommand = setting.Value
		}
		result.isInUse = result.isInUse || setting.IsAboutSigning()
	}
	return result
}

// isCommitterOf keeps a command from choosing a key by its name. With no name in the config, git takes the account's.
func (c usersConfig) isCommitterOf(o object) bool {
	isName := len(c.names) == 0 || slices.Contains(c.names, withoutCrud(o.name))
	return isName && slices.Contains(c.emails, withoutCrud(o.email))
}

// signingPrograms may be named by a config that is not the user's own. Any other program could take a commit for code.
const signingPrograms = "ssh-keygen op-ssh-sign op-ssh-sign-wsl gpg gpg2 gpgsm smimesign gitsign"

// findProgram returns the program that a setup has for a format.
func (s *signer) findProgram(u setup, format string) (string, error) {
	name := gitconfig.UsualSigner(format)
	if setting, isSet := u.programs[format]; isSet {
		name = cmp.Or(s.hostPath(setting.Value), setting.Value)
		if !s.isUsersOwn(setting) && !wordlist.Has(signingPrograms, path.Base(name)) {
			return "", fmt.Errorf("%s is not run on the host, as a repository's config names it; "+
				"set %s in your global config", name, setting.Key)
		}
	}
	return s.finder.Find(name)
}

// hostPath returns the absolute path that a value names, or "" if it is relative.
func (s *signer) hostPath(value string) string {
	return gitconfig.AbsolutePath(value, s.options.Config.Host.Home)
}

// literalKey returns the type and the data of an SSH key that is given in place of a file.
func literalKey(value string) (key string, isLiteral bool) {
	text, isMarked := strings.CutPrefix(value, "key::")
	words := strings.Fields(text)
	return strings.Join(words[:min(len(words), 2)], " "), isMarked || strings.HasPrefix(value, "ssh-")
}

// isAskedFor reports whether one of a request's spellings is that of a key.
func (s *signer) isAskedFor(key string, spellings []string) bool {
	literal, isLiteral := literalKey(key)
	return key != "" && slices.ContainsFunc(spellings, func(asked string) bool {
		askedLiteral, _ := literalKey(asked)
		isSameFile := s.hostPath(key) != "" && s.hostPath(asked) == s.hostPath(key)
		return asked == key || isSameFile || (isLiteral && askedLiteral == literal)
	})
}

var errOtherKey = errors.New("that is not the key that your git config on the host has for this workspace; " +
	"set user.signingKey there, and start the sandbox again")
