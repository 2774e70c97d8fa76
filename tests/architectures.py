"""A tiny random model of any architecture in transformers, made by shrinking its default config."""

import inspect
from itertools import product

import torch
import transformers as t
from tiny_models import VOCABULARY

MOST_PARAMETERS = 30_000_000
SIZES = {
    48: "hidden_size d_model n_embd emb_dim dim embedding_size embed_dim word_embed_proj_dim pooler_hidden_size "
    "projection_dim true_hidden_size intra_bottleneck_size attention_hidden_size input_embedding_size "
    "output_embedding_size lru_width cross_attention_hidden_size embedding_dim entity_emb_size",
    64: "intermediate_size d_ff n_inner ffn_dim encoder_ffn_dim decoder_ffn_dim d_inner hidden_dim dff dim_ff "
    "feed_forward_size ffn_hidden_size intermediate_size_mlp dense_intermediate_size entity_vocab_size",
    16: "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size kv_lora_rank q_lora_rank "
    "expert_ffn_hidden_size hidden_size_per_layer_input state_size mamba_d_state ssm_state_size",
    12: "head_dim d_kv d_head dim_head kv_channels attention_head_size v_head_dim global_head_dim qk_head_dim "
    "linear_key_head_dim linear_value_head_dim",
    8: "qk_nope_head_dim",
    4: "num_attention_heads num_key_value_heads n_head n_heads num_heads attention_heads encoder_attention_heads "
    "decoder_attention_heads qk_rope_head_dim rotary_dim num_experts num_local_experts n_routed_experts "
    "moe_num_experts linear_num_key_heads linear_num_value_heads num_hidden_layers n_layer n_layers num_layers "
    "encoder_layers decoder_layers num_decoder_layers num_encoder_layers depth",
    2: "num_experts_per_tok moe_k moe_topk top_k_experts",
    1: "n_group topk_group first_k_dense_replace",
    0: "pad_token_id pad_index num_kv_shared_layers",
    len(VOCABULARY): "vocab_size vocab_size_per_layer_input src_vocab_size tgt_vocab_size decoder_vocab_size "
    "unpadded_vocab_size",
}
SIZE_OF = {name: size for size, names in SIZES.items() for name in names.split()}
HEADS = "num_attention_heads num_key_value_heads n_head n_heads num_heads head_dim"


def _shrunk(config, keep, sizes):
    """The config of the same class, given only the sizes, so that whatever follows from them is derived afresh."""
    settings = {}
    for name, value in config.to_dict().items():
        inner = getattr(config, name, None) if name in config.sub_configs else None
        if isinstance(inner, t.PreTrainedConfig):
            settings[name] = _shrunk(inner, keep, sizes).to_dict()
        elif name in keep or isinstance(value, bool):
            continue
        elif name in SIZE_OF and (isinstance(value, int) or (value is None and name.endswith(("_experts", "_tok")))):
            settings[name] = sizes.get(SIZE_OF[name], SIZE_OF[name])
        elif name.endswith("token_id") and isinstance(value, int | list) and name[:3] in ("bos", "eos", "cls", "sep"):
            settings[name] = 2
        elif name in ("initializer_range", "init_std"):
            # Large enough that every block, and any leak, matters.
            settings[name] = 0.2
    return type(config)(**settings)


def _candidates(model_type):
    default = t.AutoConfig.for_model(model_type)
    layers = ("num_hidden_layers", "num_layers")
    kept = ((), ("head_dim", "global_head_dim"), layers, HEADS.split(), (*layers, "head_dim"))
    # Rotary sections and groups of heads often need a head of the usual size.
    for sizes, keep in product(({}, {48: 512, 12: 128}, {48: 256, 12: 64}), kept):
        try:
            yield _shrunk(default, keep, sizes)
        except Exception:
            continue


def takes_token_ids(model_type):
    classes = t.models.auto.modeling_auto.MODEL_MAPPING_NAMES[model_type]
    try:
        model_class = getattr(t, classes if isinstance(classes, str) else classes[0])
        return "input_ids" in inspect.signature(model_class.forward).parameters
    except (ImportError, AttributeError):
        return False


def text_model_types():
    return [name for name in t.models.auto.modeling_auto.MODEL_MAPPING_NAMES if takes_token_ids(name)]


def build(model_type, loader=t.AutoModel):
    """The first shrunken model that runs on ids alone, or else the first that builds, or None."""
    built = None
    try:
        configs = list(_candidates(model_type))
    except Exception:
        return None
    for config in configs:
        try:
            with torch.device("meta"):
                if loader.from_config(config).num_parameters() > MOST_PARAMETERS:
                    continue
            with torch.random.fork_rng():
                torch.manual_seed(0)
                model = loader.from_config(config).eval().float()
            built = built or model
            own_states(model, [2, 5, 6, 7, 3])
            return model
        except Exception:
            continue
    return built


@torch.no_grad()
def own_states(model, ids):
    """One input alone, through transformers alone. Shape (layers, tokens, width)."""
    ids = torch.tensor([ids])
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "output_hidden_states": True}
    inputs["return_dict"] = True
    body = model.get_encoder() if model.config.is_encoder_decoder else model.base_model
    inputs |= {"use_cache": False} if "use_cache" in inspect.signature(body.forward).parameters else {}
    texts = [
        module for name, module in body.named_modules() if name.endswith(("text_model", "language_model", "model"))
    ]
    for part in (body, *texts):
        try:
            output = part.base_model(**inputs) if part is not body else part(**inputs)
            states = [*output.hidden_states[:-1], output.get("last_hidden_state", output[0])]
            return torch.cat(states)[:, : ids.shape[1]]
        except Exception as error:
            fault = error
    raise fault
