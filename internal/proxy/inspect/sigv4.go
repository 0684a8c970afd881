package inspect

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/mask"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxHashedBody bounds the body that is held because its hash, which the
// signature covers, is in no header. S3, which takes large ones, has the header.
const maxHashedBody = 16 << 20

// awsCredential is a key whose parts are all masked.
type awsCredential struct {
	keyID, secret, token mask.Secret
}

func pairAWS(c policy.Credentials, secrets []mask.Secret) (paired []awsCredential) {
	find := func(name string) mask.Secret {
		if i := slices.IndexFunc(secrets, func(s mask.Secret) bool { return s.Mask.Name == name }); i >= 0 {
			return secrets[i]
		}
		return mask.Secret{}
	}
	for _, pair := range c.AWSPairs {
		if key := (awsCredential{find(pair.KeyID), find(pair.Secret), find(pair.Token)}); key.secret.Mask != nil {
			paired = append(paired, key)
		}
	}
	return paired
}

// signing is what a request's AWS signature calls for.
type signing struct {
	credential      *awsCredential // nil if the request is not to be signed again
	untouched       bool           // it cannot be, and goes on as it is
	region, service string
	headers         []string
}

func (x *exchange) planSigning(out *http.Request) (signing, error) {
	if len(x.aws) == 0 {
		return signing{}, nil
	}
	algorithm, fields := parseAuthorization(out.Header.Get("Authorization"))
	scope := strings.Split(fields["Credential"], "/")
	presigned := !strings.HasPrefix(algorithm, "AWS4-")
	if presigned {
		scope = strings.Split(out.URL.Query().Get("X-Amz-Credential"), "/")
	}
	i := slices.IndexFunc(x.aws, func(c awsCredential) bool {
		return c.keyID.Mask != nil && c.keyID.StandIn == scope[0] && x.withheld(c.keyID, policy.PartHeaders) == ""
	})
	settings := x.Policy.Credentials.SigV4
	switch {
	case i < 0:
		return signing{}, nil
	case presigned:
		return x.unsignable(settings.Presigned, "presigned", "a presigned URL")
	case algorithm != "AWS4-HMAC-SHA256":
		return x.unsignable(settings.Asymmetric, "sigv4a", "a SigV4A request")
	case strings.HasPrefix(out.Header.Get("X-Amz-Content-Sha256"), "STREAMING-AWS4-"):
		return x.unsignable(settings.Streaming, "streaming", "an upload with signed chunks")
	case len(scope) != 5: // key, date, region, service, "aws4_request"
		return signing{}, x.refuse(http.StatusBadRequest, "its AWS signature is malformed")
	}
	return signing{credential: &x.aws[i], region: scope[2], service: scope[3], headers: strings.Split(fields["SignedHeaders"], ";")}, nil
}

func parseAuthorization(value string) (algorithm string, fields map[string]string) {
	algorithm, rest, _ := strings.Cut(value, " ")
	fields = map[string]string{}
	for field := range strings.SplitSeq(rest, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
		fields[name] = value
	}
	return algorithm, fields
}

func (x *exchange) unsignable(pass policy.Setting[bool], key, what string) (signing, error) {
	if pass.Value {
		return signing{untouched: true}, nil
	}
	refused := x.refuse(http.StatusForbidden, what+" cannot be signed again with the masked AWS key")
	refused.Source = pass.Source.String()
	refused.Remedy = report.Advise("sign it in the Authorization header with plain SigV4; sandbox.credentials.sigv4." + key +
		` set to "passthrough" sends it as it is, which AWS rejects`)
	return signing{}, refused
}

// sign replaces the signature that the command made with stand-ins.
func (x *exchange) sign(out *http.Request, s signing) error {
	hash, err := x.payloadHash(out)
	if err != nil {
		return err
	}
	// The signer covers every header it sees, and rewrites the query.
	address := *out.URL
	signed := &http.Request{Method: out.Method, URL: &address, Host: out.Host, Header: http.Header{}}
	for _, name := range s.headers {
		if name == "content-length" {
			signed.ContentLength = out.ContentLength
		} else if values := out.Header.Values(name); values != nil {
			signed.Header[http.CanonicalHeaderKey(name)] = values
		}
	}
	key := aws.Credentials{
		AccessKeyID: s.credential.keyID.Real, SecretAccessKey: s.credential.secret.Real, SessionToken: s.credential.token.Real,
	}
	// The client's time, since SDKs correct theirs by the server's clock.
	when, err := time.Parse("20060102T150405Z", out.Header.Get("X-Amz-Date"))
	if err != nil {
		when = time.Now()
	}
	signer := v4.NewSigner(func(o *v4.SignerOptions) {
		o.DisableURIPathEscaping = s.service == "s3" || s.service == "s3express" || strings.HasPrefix(s.service, "s3-")
	})
	if err := signer.SignHTTP(out.Context(), key, signed, hash, s.service, s.region, when); err != nil {
		return err
	}
	out.Host = signed.Host // without a default port
	for name, values := range signed.Header {
		out.Header[name] = values
	}
	return nil
}

func (x *exchange) payloadHash(out *http.Request) (string, error) {
	if hash := out.Header.Get("X-Amz-Content-Sha256"); hash != "" {
		return hash, nil
	}
	var body []byte
	if out.Body != nil {
		var err error
		if body, err = io.ReadAll(io.LimitReader(out.Body, maxHashedBody+1)); err != nil {
			return "", err
		}
		out.Body = readCloser{bytes.NewReader(body), out.Body}
	}
	if len(body) > maxHashedBody {
		refused := x.refuse(http.StatusRequestEntityTooLarge, "its body is over 16 MiB, too large to hold for signing with the masked AWS key")
		refused.Remedy = report.Advise("send the body's hash in X-Amz-Content-Sha256")
		return "", refused
	}
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:]), nil
}
