package policy

import (
	"slices"
	"strings"
)

// Secrecy is how strongly a name says that its value is secret. Each use picks
// the grade that fits what a mistake would cost.
type Secrecy uint8

// The grades.
const (
	NotSecret      Secrecy = iota
	PossiblySecret         // enough to keep the value out of the log
	ProbablySecret         // enough to take it out of a tool's configuration
	SurelySecret           // enough to withhold a variable, without which a command may fail
)

// SecrecyOf grades the name of a variable or a setting, in any letter case. It
// goes by the conventions of naming, since no list of services would stay complete.
func SecrecyOf(name string) Secrecy {
	name = strings.ToUpper(name)
	has := func(test func(s, part string) bool, parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return test(name, part) })
	}
	switch {
	case name == "GOOGLE_APPLICATION_CREDENTIALS": // only the path of a file
		return PossiblySecret
	case isKnownSecret(name), has(strings.HasPrefix, "OP_SESSION_", "TF_TOKEN_"), has(strings.HasSuffix,
		"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "API_KEY", "ACCESS_KEY", "SECRET_KEY",
		"PRIVATE_KEY", "SIGNING_KEY", "ENCRYPTION_KEY", "DEPLOY_KEY", "SSH_KEY", "APP_KEY", "ADMIN_KEY", "ROLE_KEY",
		"SECRET_KEY_BASE", "_PAT", "__AUTH", ":_AUTH", "_CONNECTION_STRING", "_WEBHOOK_URL", "_CREDENTIALS"):
		return SurelySecret
	case has(strings.Contains, "TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "AUTHIDENT", "AUTHORIZATION"):
		if strings.Contains(name, "PROVIDER") { // cargo's credential-provider names a program
			return PossiblySecret
		}
		return ProbablySecret
	case name == "OTP", has(strings.HasSuffix, "_AUTH", "KEY", "PASS", "PWD", ".PAT"):
		return ProbablySecret
	case has(strings.Contains, "PASS", "KEY"):
		return PossiblySecret
	}
	return NotSecret
}

// isKnownSecret lists the variables that follow no convention.
func isKnownSecret(name string) bool {
	switch name {
	case "AWS_ACCESS_KEY_ID", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
		"AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_CUSTOM_HEADERS", "AZURE_STORAGE_KEY", "AZURE_OPENAI_KEY", "OPENAI_KEY",
		"BW_SESSION", "COMPOSER_AUTH", "DOCKER_AUTH_CONFIG", "GOOGLE_CLOUD_KEYFILE_JSON", "IDENTITY_HEADER",
		"MYSQL_PWD", "NPM_CONFIG_OTP", "OTEL_EXPORTER_OTLP_HEADERS", "REDISCLI_AUTH", "SOPS_AGE_KEY", "SSHPASS",
		"STRIPE_KEY", "RAILS_MASTER_KEY", "YARN_NPM_AUTH_IDENT":
		return true
	}
	return false
}
