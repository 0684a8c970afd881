package toolenv

import (
	"strings"
	"testing"
)

func TestRedactLines(t *testing.T) {
	for _, setting := range []string{
		"//npm.test:8443/a/:_authToken=HUSH",
		"//npm.test/:_password = HUSH",
		"_auth=HUSH",
		"; _authToken=HUSH",
		`"//npm.test/:_authToken" "HUSH"`,
		"  npmAuthToken: HUSH",
		"npmAuthIdent: 'me:HUSH'",
		"npmAuthToken: \"${TOKEN:-HUSH}\"",
		"npmAuthToken: >-\n  HUSH\n  HUSH",
		"npmAuthToken:\n  HUSH",
		"signing.password HUSH",
		"signingKey=HUSH\\\nHUSH\\\r\nHUSH",
		"gpr.key:HUSH",
		"systemProp.http.proxyPassword=a HUSH",
		"token = '''\nHUSH\n'''",
		`acme = { url = "https://npm.test", token = "HUSH" }`,
		"index-url = https://me:HU@SH@pypi.test/simple https://HUSH@two.test",
		"index-url = https://pypi.test/simple?token=HUSH",
	} {
		got := string(redactLines([]byte("before=1\n" + setting + "\nafter=2\n")))
		if strings.Contains(got, "HU") || !strings.HasPrefix(got, "before=1\n") || !strings.HasSuffix(got, "\nafter=2\n") {
			t.Errorf("%q became %q", setting, got)
		}
	}
}

func TestFilesWithoutSecretsAreUnchanged(t *testing.T) {
	const lines = `# token goes in the environment
[registries.token-service]
@tokens:registry=https://tokens.test/@scope/
//npm.test/:_authToken=${NPM_TOKEN}
always-auth=true
index = "ssh://git@git.test/index"
credential-provider = "cargo:token"
keyring-provider = subprocess
last=no newline`
	if got := string(redactLines([]byte(lines))); got != lines {
		t.Errorf("got:\n%s", got)
	}
	const xml = `<?xml version="1.0"?><!-- a < b --><s><password>${env.P}</password><password/><privateKey>/k</privateKey><value>1</value></s>`
	if got := string(redactXML([]byte(xml))); got != xml {
		t.Errorf("got:\n%s", got)
	}
}

func TestRedactXML(t *testing.T) {
	for _, element := range []string{
		"<password>HUSH</password>",
		"<password\n>\nHUSH</password >",
		"<passphrase><![CDATA[<HUSH>]]></passphrase>",
		"<!-- <password>HUSH</password> -->",
		"<sonar.token>HUSH</sonar.token>",
		"<httpHeaders><property><name>Job</name><value>HUSH</value></property></httpHeaders>",
		"<url>https://me:HUSH@repo.test</url>",
	} {
		got := string(redactXML([]byte("<a>1</a>" + element + "<value>2</value>")))
		if strings.Contains(got, "HUSH") || !strings.HasPrefix(got, "<a>1</a>") || !strings.HasSuffix(got, "><value>2</value>") {
			t.Errorf("%q became %q", element, got)
		}
	}
}

func FuzzRedact(f *testing.F) {
	f.Add("a = { token = '''\n<password>x</password> https://a:b@c\n")
	f.Fuzz(func(t *testing.T, text string) {
		redactXML([]byte(text))
		if got := redactLines([]byte("_authToken=HUSH\n" + text)); !strings.HasPrefix(string(got), "# "+removed) {
			t.Errorf("got %q", got)
		}
	})
}
