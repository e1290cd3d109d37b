"""pycocoevalcap's scorers made safe, the training reward, and significance."""
