"""Turns an exception into a message that says what to do next."""


class Failure(Exception):
    """Its message is already written for the user."""


SCORES_NOT_FINITE = (
    "The model's scores are not finite. On a GPU without bf16, it may overflow fp16: set "
    "training.device to cpu. Otherwise its weights are damaged."
)
OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "cannot allocate memory")


def is_out_of_memory(error: BaseException) -> bool:
    text = str(error).lower()
    return isinstance(error, MemoryError) or any(sign in text for sign in OUT_OF_MEMORY)


def explain(error: BaseException) -> str:
    if isinstance(error, Failure):
        return str(error)
    # By text, since torch and safetensors wrap these causes in classes of their own.
    text = str(error).lower()
    if "no space left" in text or "disk quota" in text:
        return (
            "The disk is full. Free some space (old folders in outputs/jobs can go), "
            "then run the step again. Training resumes from its last checkpoint."
        )
    if is_out_of_memory(error):
        return (
            "Out of memory. For training, lower training.micro_batch_tokens or turn on "
            "training.gradient_checkpointing or training.load_in_4bit. For evaluation, lower "
            "evaluation.batch_size. `tt doctor` says which presets fit this machine."
        )
    if "out of range float" in text:  # JSON has no NaN
        return SCORES_NOT_FINITE
    return f"{type(error).__name__}: {error}"
