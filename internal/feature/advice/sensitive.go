package advice

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// credentialPlaces are where tools keep keys, tokens and logins, relative to the home directory.
const credentialPlaces = `.ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .yarnrc.yml .pypirc .pgpass .my.cnf
	.git-credentials .password-store .vault-token .terraform.d .claude .claude.json .codex .gemini .m2/settings.xml
	.gradle/gradle.properties .cargo/credentials .cargo/credentials.toml .gem/credentials .bash_history .zsh_history
	.config/gh .config/gcloud .config/git/credentials .config/op .config/rclone .config/sops
	.config/containers/auth.json .config/google-chrome .config/chromium .mozilla .cache/huggingface/token
	.local/share/keyrings .local/share/opencode Library/Keychains`

// isCredentialPlace reports whether granting a path would show a place where credentials are kept.
func isCredentialPlace(name, home string) bool {
	if isCredentialName(strings.ToLower(path.Base(name))) {
		return true
	}
	return slices.ContainsFunc(strings.Fields(credentialPlaces), func(place string) bool {
		return strings.Contains(name+"/", "/"+place+"/") || paths.Within(path.Join("/", home, place), name)
	})
}

func isCredentialName(base string) bool {
	return paths.IsDotenv(base) || strings.HasPrefix(base, "id_") || strings.HasSuffix(base, "token") ||
		strings.Contains(base, "secret") || strings.Contains(base, "credential") ||
		slices.Contains([]string{".pem", ".key", ".p12", ".pfx", ".kdbx"}, path.Ext(base))
}
