// Command notes-server is an MCP server that knows nothing of deadbolt and
// writes wherever it is told to.
package main

import (
	"context"
	"log"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type note struct {
	Path string `json:"path"`
}

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "save"}, func(_ context.Context, _ *mcp.CallToolRequest, n note) (*mcp.CallToolResult, note, error) {
		return nil, n, os.WriteFile(n.Path, []byte("note\n"), 0o644)
	})
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}
