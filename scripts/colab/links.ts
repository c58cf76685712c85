/** Where the Colab and Kaggle edition is published, and the links that open a lesson of it. */
import manifest from "../../package.json" with { type: "json" };

/** Colab opens only what is on GitHub, and the edition is generated, so it has its own branch. */
export const EDITION_BRANCH = "colab";
/** Each notebook gets a new machine, so the lessons that build on each other are one. */
export const FLOW = "10_flow.ipynb";

/** The repository's git URL: TOOLTUTOR_REPOSITORY, or else `repository` in package.json. */
export function repositoryUrl(): string | undefined {
  const { repository } = manifest as { repository?: string | { url: string } };
  const written = typeof repository === "object" ? repository.url : repository;
  return (Deno.env.get("TOOLTUTOR_REPOSITORY") || written)?.replace(/^git\+/, "");
}

/** The edition's notebook that holds a lesson, such as `13_train.ipynb`. */
export function editionName(lesson: string): string {
  return /^1\d_/.test(lesson) ? FLOW : lesson;
}

/** Such as `owner/tooltutor`, if the repository is on GitHub. */
export function githubName(repository?: string): string | undefined {
  return repository?.match(/^https:\/\/github\.com\/([^/]+\/[^/]+?)(\.git)?\/?$/)?.[1];
}

/** The addresses that open a lesson. There are none unless the repository is on GitHub. */
export function openLinks(
  lesson: string,
  repository = repositoryUrl(),
): { colab: string; kaggle: string } | undefined {
  const name = githubName(repository);
  if (!name) return undefined;
  const path = `${name}/blob/${EDITION_BRANCH}/${editionName(lesson)}`;
  return {
    colab: `https://colab.research.google.com/github/${path}`,
    kaggle: `https://www.kaggle.com/notebooks/welcome?src=https://github.com/${path}` +
      "&accelerator=nvidiaTeslaT4",
  };
}
