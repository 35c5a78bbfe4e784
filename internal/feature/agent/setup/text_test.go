package setup

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/secret"
)

var harmlessLines = []string{
	"token = os.environ['GITHUB_TOKEN']", "api_key = load_configuration_value(name)", "key: ./certs/v1/server2024.pem",
	"commit 0a1b2c3d4e5f60718293a4b5c6d7e8f90a1b2c3d", "export KEY=sk-ant-api03-xxxxxxxxxxxxxxxxxxxxxxxx",
	"aws_access_key_id = AKIAIOSFODNN7EXAMPLE", "token = self.settings.oauth2_token_v2", "",
	"x-api-key: ghp_" + credentials.NewPlaceholder(), "model: claude-sonnet-4-5-20250929",
}

func TestTokensGoAndTheRestStays(t *testing.T) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	forms := []string{
		`API_KEY = "@"`, `{"clientSecret":"@"}`, "curl -H 'Authorization: Bearer @' x", "run --token @ now",
		"use ghp_@.", "https://a.test/?api_key=@&b=1", "${A_TOKEN:-@}", `headers["X-Api-Key"] = "@"`, "123456789:@",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		token := "7A3"
		for len(token) < 35 {
			token += string(letters[random.IntN(len(letters))])
		}
		before, after := harmlessLines[random.IntN(len(harmlessLines))], harmlessLines[random.IntN(len(harmlessLines))]
		line := strings.Replace(forms[random.IntN(len(forms))], "@", token, 1)
		shown := withoutTokens(before + "\n" + line + "\n" + after)
		if strings.Contains(shown, token) || !strings.HasPrefix(shown, before+"\n") ||
			!strings.HasSuffix(shown, "\n"+after) {
			t.Fatalf("%q between %q and %q became %q", line, before, after, shown)
		}
	}
}

func FuzzWithoutTokens(f *testing.F) {
	f.Add(strings.Join(harmlessLines, "\n"))
	f.Add("a\ntoken=ghp_0123456789abcdefghijABCDEFGHIJ012345\n")
	f.Fuzz(func(t *testing.T, text string) {
		shown := withoutTokens(text)
		isKey := shown == secret.PlaceholderWord+"\n"
		if !isKey && strings.Count(shown, "\n") != strings.Count(text, "\n") {
			t.Errorf("%q became %q", text, shown)
		}
	})
}
