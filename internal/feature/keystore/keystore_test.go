package keystore_test

import (
	"encoding/pem"
	"os"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/feature/keystore"
	"github.com/cordon/cordon/internal/test/testenv"
)

var stores keystore.Stores

func TestKeytoolAgrees(t *testing.T) {
	testenv.Need(t, "keytool")
	dir := testenv.Tree(t, nil)
	keytool := func(line string) string {
		cmd := exec.Command("keytool", strings.Fields(line+" -storepass changeit -noprompt")...)
		cmd.Dir = dir
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("keytool %s: %v: %s", line, err, output)
		}
		return strings.ReplaceAll(string(output), "\r", "")
	}
	write := func(name, text string) {
		if err := os.WriteFile(dir+"/"+name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	keytool("-genkeypair -keyalg EC -dname CN=test -alias key -keypass changeit -storetype JKS -keystore jks")
	root := keytool("-exportcert -rfc -alias key -keystore jks")
	write("root.pem", root)
	const add = "-importcert -alias root -file root.pem -keystore "
	keytool(add + "jks")
	keytool(add + "open -storetype PKCS12 -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE")
	keytool(add + "encrypted -storetype PKCS12")
	for name, want := range map[string]string{"jks": root, "open": root, "encrypted": ""} {
		data, _ := os.ReadFile(dir + "/" + name)
		if got := stores.Roots(data); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	write("ours", stores.Store(root))
	if listed := keytool("-list -rfc -keystore ours"); !strings.Contains(listed, root) {
		t.Errorf("keytool lists %s", listed)
	}
}

func TestAStoreGivesBackItsRoots(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		var roots strings.Builder
		for _, der := range rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 1, 99)).Draw(t, "certificates") {
			roots.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
		}
		key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("key")}))
		if got := stores.Roots([]byte(stores.Store(key + roots.String()))); got != roots.String() {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzRoots(f *testing.F) {
	f.Add([]byte(stores.Store("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")))
	f.Fuzz(func(t *testing.T, data []byte) {
		roots := stores.Roots(data)
		if again := stores.Roots([]byte(stores.Store(roots))); again != roots {
			t.Fatalf("%q became %q", roots, again)
		}
	})
}
