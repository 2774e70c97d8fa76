"""From words, texts and chats to the tokens that a model is given."""
