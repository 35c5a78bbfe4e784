package cloud

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// hostWith has variables, and files under /home. Its programs print printed, and ran notes them.
func hostWith(given map[string]string, printed string, ran *string) Host {
	return Host{
		Home: "/home", Getenv: func(name string) string { return given[name] },
		ReadFile: func(name string) ([]byte, error) {
			if text, found := given[name]; found {
				return []byte(text), nil
			}
			return nil, fs.ErrNotExist
		},
		Run: func(argv []string, env ...string) ([]byte, error) {
			*ran += strings.Join(append(argv, env...), " ")
			return []byte(printed), nil
		},
	}
}

func TestWhereAWSKeysComeFrom(t *testing.T) {
	given := map[string]string{
		"AWS_ACCESS_KEY_ID": "variable", "AWS_SECRET_ACCESS_KEY": "s",
		"/home/.aws/credentials": "[file]\naws_access_key_id = file # mine\naws_secret_access_key=s",
		"/home/.aws/config": "[profile sso]\nsso_session = a\n[profile process]\ncredential_process = get it\n" +
			"[profile machine]\nrole_arn = r\ncredential_source = Ec2InstanceMetadata",
	}
	for profile, wanted := range map[string]string{
		"": "variable ", "file": "file ", "process": "printed /bin/sh -c get it",
		"sso": "printed aws configure export-credentials --format process --profile=sso " +
			"AWS_EC2_METADATA_DISABLED=true",
		"machine": "refused ", "absent": "refused ",
	} {
		ran := ""
		const printed = `{"Credentials":{"AccessKeyId":"printed","SecretAccessKey":"s"}}`
		keys, err := hostWith(given, printed, &ran).awsKeys(profile)
		if err != nil {
			keys.AccessKeyID = "refused"
		}
		got := keys.AccessKeyID + " " + ran
		if !strings.HasPrefix(got, wanted) || (strings.HasSuffix(wanted, " ") && ran != "") {
			t.Errorf("the profile %q gives %q, and not %q", profile, got, wanted)
		}
	}
}

type sendFunc func(*http.Request) *http.Response

func (f sendFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r), nil }

func TestGoogleTokensAreMintedAndRenewed(t *testing.T) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	encoded := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)})
	for kind, wanted := range map[string]string{"service_account": "minted-2", "external_account": "printed"} {
		account := GoogleAccount{Type: kind, Email: "a@b.test", PrivateKey: string(encoded)}
		file, _ := json.Marshal(account)
		ran, minted, sent := "", 0, ""
		given := map[string]string{"GOOGLE_APPLICATION_CREDENTIALS": "/key", "/key": string(file)}
		google := NewGoogle(hostWith(given, "printed\n", &ran), account)
		if strings.Contains(google.CredentialsFile(), "PRIVATE") {
			t.Error("the sandbox gets the private key")
		}
		server := sendFunc(func(r *http.Request) *http.Response {
			if r.URL.Host == googleTokenHost && r.FormValue("assertion") != "" {
				minted++
				body := fmt.Appendf(nil, `{"access_token":"minted-%d","expires_in":3600}`, minted)
				return answer(r, http.StatusOK, http.Header{}, body)
			}
			sent = r.Header.Get("Authorization")
			return answer(r, http.StatusUnauthorized, http.Header{}, nil)
		})
		for range 2 {
			response, err := google.send(httptest.NewRequest(http.MethodPost, "https://vertex.test", nil), server)
			if err != nil {
				t.Fatal(err)
			}
			_ = response.Body.Close()
		}
		if sent != "Bearer "+wanted {
			t.Errorf("%s was sent as %q", kind, sent)
		}
	}
}

func TestASectionIsReadAsItIsWritten(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		settings := rapid.MapOf(rapid.StringMatching(`[a-z_]{1,4}`), rapid.StringMatching(`[a-z/+=#]{0,4}[a-z]`)).
			Draw(t, "settings")
		text := "[other]\nregion = no\n[ profile  mine ]\n; a comment\ns3 =\n  nested = no\n"
		for key, value := range settings {
			text += key + "=" + value + rapid.SampledFrom([]string{"\n", "\r\n", "\r", " # why\n"}).Draw(t, "end")
		}
		got := iniSection(text+"[last]\nregion = no", "profile mine")
		if settings["s3"] = ""; !maps.Equal(got, settings) {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzINISection(f *testing.F) {
	f.Add("[a]\nb = c\n  d = e\n[f\n")
	f.Fuzz(func(t *testing.T, text string) {
		for key, value := range iniSection(text, "a") {
			if strings.Contains(key+value, "\n") || !strings.Contains(text, value) {
				t.Errorf("got %q = %q", key, value)
			}
		}
	})
}
