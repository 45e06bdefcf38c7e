import torch
from transformers import BertModel, BertTokenizer

from ctsyn_core.model.embedding.language_model import MAX_TOKEN_COUNT, locate_language_model
from ctsyn_core.model.embedding.text_encoder import embed_texts, embed_tokens
from ctsyn_core.progress import ignore_progress


def test_related_texts_are_more_similar_than_unrelated_ones():
    weight, mass, city = embed_texts(["body weight", "mass in kilograms", "city of birth"])
    assert weight @ mass > weight @ city + 0.2


@torch.no_grad()
def test_concatenated_texts_get_the_embeddings_of_separate_ones():
    directory = locate_language_model(ignore_progress)
    tokenize, network = BertTokenizer.from_pretrained(directory), BertModel.from_pretrained(directory)
    texts = ["", "Größe (cm)", "体重 [SEP] kg", "a very long description, " * 40, "x " * 90, "age"]
    for text, actual in zip(texts, embed_tokens(texts), strict=True):
        inputs = tokenize(text, truncation=True, max_length=MAX_TOKEN_COUNT, return_tensors="pt")
        torch.testing.assert_close(actual, network(**inputs).last_hidden_state[0], atol=1e-4, rtol=0)
