package inspect

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func awsRig(t *testing.T) (r *rig, actual, standIns aws.Credentials, seen chan *http.Request) {
	r, seen = newRig(t), make(chan *http.Request, 1)
	actual = aws.Credentials{AccessKeyID: "AKIADUMMYDUMMYDUMMY0", SecretAccessKey: token, SessionToken: "dummy/session+token="}
	standIns = aws.Credentials{
		AccessKeyID:     r.secret("ID", actual.AccessKeyID, policy.PartHeaders),
		SecretAccessKey: r.secret("SECRET", actual.SecretAccessKey, policy.PartHeaders),
		SessionToken:    r.secret("SESSION", actual.SessionToken, policy.PartHeaders),
	}
	r.policy.Credentials.AWSPairs = []policy.AWSPair{{KeyID: "ID", Secret: "SECRET", Token: "SESSION"}}
	r.policy.Credentials.SigV4.Asymmetric.Value = true
	r.start(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		request.Header.Set("Body", string(body))
		seen <- request
	})
	return r, actual, standIns, seen
}

// What arrives must be what the client would have sent with the real key.
func TestAWSRequestIsSignedAgain(t *testing.T) {
	r, actual, standIns, seen := awsRig(t)
	for _, test := range []struct{ service, body, hash string }{
		{"sts", "", ""}, {"sts", "Action=GetCallerIdentity", ""},
		{"s3", "data", "UNSIGNED-PAYLOAD"}, {"s3", "data", "STREAMING-UNSIGNED-PAYLOAD-TRAILER"},
	} {
		signed := func(key aws.Credentials) *http.Request {
			request, _ := http.NewRequest(http.MethodPut, "https://api.test/a%20b/c%2Bd?z=1&a=x%20y", strings.NewReader(test.body))
			request.Header.Set("X-Amz-Meta-Note", "two  spaces")
			hash := fmt.Sprintf("%x", sha256.Sum256([]byte(test.body)))
			if test.hash != "" {
				hash = test.hash
				request.Header.Set("X-Amz-Content-Sha256", hash)
			}
			signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = test.service == "s3" })
			must(t, signer.SignHTTP(t.Context(), key, request, hash, test.service, "eu-west-1", time.Unix(1e9, 0)))
			return request
		}
		response, err := r.client(true).Do(signed(standIns))
		must(t, err)
		response.Body.Close()
		got := (<-seen).Header
		equal(t, got.Get("Authorization"), signed(actual).Header.Get("Authorization"))
		equal(t, got.Get("X-Amz-Security-Token")+got.Get("Body"), actual.SessionToken+test.body)
	}
}

func TestAWSRequestsThatCannotBeSigned(t *testing.T) {
	r, _, standIns, seen := awsRig(t)
	c, scope := r.client(true), standIns.AccessKeyID+"/20010909/r/s3/aws4_request"
	signature := "AWS4-HMAC-SHA256 Credential=" + scope + ", SignedHeaders=host, Signature=0"
	equal(t, r.do(c, "GET", "https://api.test?X-Amz-Credential="+scope, "").StatusCode, 403)
	equal(t, r.do(c, "PUT", "https://api.test", "x", "Authorization", signature, "X-Amz-Content-Sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD").StatusCode, 403)
	equal(t, r.do(c, "PUT", "https://api.test", strings.Repeat("x", maxHashedBody+1), "Authorization", signature).StatusCode, 413)
	equal(t, r.reached.Load(), 0)
	r.wantTold("sigv4.presigned", "sigv4.streaming", "over 16 MiB")

	for _, sent := range []string{strings.Replace(signature, "HMAC", "ECDSA-P256", 1), standIns.SecretAccessKey} {
		r.do(c, "GET", "https://api.test", "", "Authorization", sent)
		equal(t, (<-seen).Header.Get("Authorization"), sent)
	}
}
