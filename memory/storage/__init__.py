"""The FalkorDB storage layer. All Cypher is in this package."""
