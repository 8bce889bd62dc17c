"""One file a wire format: bytes in, drafts and rejections out."""
