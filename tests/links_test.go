package tests

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyAConnectorLinksItsClientLibrary(t *testing.T) {
	clients := map[string]string{"../dstream/kafka": "twmb/franz-go", "../dstream/nats": "nats-io/nats.go", "../checkpoint/s3": "aws/aws-sdk-go-v2"}
	for _, pkg := range []string{"../dstream", "../dstream/kafka", "../dstream/nats", "../checkpoint/s3"} {
		linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).CombinedOutput()
		require.NoError(t, err, "%s", linked)
		for connector, client := range clients {
			if connector == pkg {
				require.Contains(t, string(linked), client)
			} else {
				require.NotContains(t, string(linked), client, pkg)
			}
		}
	}
}
